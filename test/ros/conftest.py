import itertools
import signal
import subprocess
import time
from collections import defaultdict

import pytest
from support import entry_point

_namespaces = (f"/test_{number}" for number in itertools.count())


class Graph:
    """Nodes as processes in one namespace, and a node in this process that listens to them."""

    def __init__(self, folder):
        import rclpy
        from rclpy.experimental import EventsExecutor

        self.namespace, self.folder = next(_namespaces), folder
        self.node, self.executor = rclpy.create_node("listener", namespace=self.namespace), EventsExecutor()
        self.executor.add_node(self.node)
        self.processes, self.heard = {}, defaultdict(list)

    def start(self, name, *arguments, line=None):
        line = [*(line or entry_point("ros.main", name)), *arguments]
        line += (
            ["-r", f"__ns:={self.namespace}"]
            if "--ros-args" in line
            else ["--ros-args", "-r", f"__ns:={self.namespace}"]
        )
        self.run(name, line)

    def run(self, name, line):
        with (self.folder / name).open("w") as log:
            self.processes[name] = subprocess.Popen(line, stdout=log, stderr=log)

    def log(self, name):
        return (self.folder / name).read_text()

    def stop(self, name):
        process = self.processes.pop(name)
        process.send_signal(signal.SIGINT)
        try:
            return process.wait(20)
        finally:
            process.kill()

    def listen(self, kind, topic, depth=200):
        self.node.create_subscription(kind, topic, self.heard[topic].append, depth)
        return self.heard[topic]

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.executor.spin_once(timeout_sec=left)

    def until(self, condition, timeout=150):
        end = time.monotonic() + timeout
        while not (result := condition()):
            alive = all(process.poll() is None for process in self.processes.values())
            assert alive, {name: self.log(name) for name in self.processes}
            assert time.monotonic() < end, {name: self.log(name) for name in self.processes}
            self.spin(0.05)
        return result

    def call(self, kind, name, request):
        client = self.node.create_client(kind, name)
        self.until(client.service_is_ready)
        future = client.call_async(request)
        self.until(future.done, 20)
        return future.result()

    def status(self, node):
        """The newest diagnostics of a node."""
        name = f"{self.namespace}/{node}"[1:]
        return next(
            (s for m in reversed(self.heard["/diagnostics"]) for s in m.status if s.name == name), None
        )

    def says(self, node, text):
        return self.until(lambda: (status := self.status(node)) and text in status.message and status)

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()
        self.executor.shutdown()
        self.node.destroy_node()


@pytest.fixture(scope="session")
def ros():
    rclpy = pytest.importorskip("rclpy")
    rclpy.init(
        args=["--ros-args", "--disable-external-lib-logs"],
        signal_handler_options=rclpy.signals.SignalHandlerOptions.NO,
    )
    yield rclpy
    rclpy.shutdown()


@pytest.fixture
def graph(ros, tmp_path, surface):
    from diagnostic_msgs.msg import DiagnosticArray

    graph = Graph(tmp_path)
    graph.listen(DiagnosticArray, "/diagnostics")
    yield graph
    graph.close()
