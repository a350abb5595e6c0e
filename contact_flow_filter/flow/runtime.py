"""Finding the model that fits an arm, and running it where it is fastest."""

import io
import logging
import os
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnxruntime as ort

from contact_flow_filter.errors import ModelError
from contact_flow_filter.files import expanded, shipped_models
from contact_flow_filter.flow.card import METADATA_KEY, ModelCard, as_version_1
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import same_arm, signature
from contact_flow_filter.settings import FlowSettings
from contact_flow_filter.values import Array

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

logger = logging.getLogger(__name__)

if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":  # too late for a program that imported it before us
    ort.disable_telemetry_events()


class Session:
    """One model on one provider, for a fixed number of samples. It starts no threads of its own."""

    def __init__(self, path: Path, samples: int, provider: str = "cpu") -> None:
        if not path.is_file():
            raise ModelError(
                f"There is no model at {path}. Set flow.model to an .onnx file, 'auto' or 'none'."
            )
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_reuse = False  # 7% faster, as the tensors are small
        options.log_severity_level = 4  # failures are raised, and reported in this package's words
        options.add_free_dimension_override_by_name("samples", samples)
        try:
            self._session = ort.InferenceSession(path, options, [_PROVIDERS[provider]], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"Cannot load the model {path} on {provider}: {error}") from error
        if self._session.get_providers()[0] != _PROVIDERS[provider]:
            raise ModelError("ONNX Runtime could not start CUDA")
        self.path, self.provider = path, provider
        self.card = ModelCard.from_json(
            self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, ""), str(path)
        )

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        return self._session.run(None, as_version_1(inputs) if self.card.format_version == 1 else inputs)

    def fits(self, arm: Arm) -> bool:
        return same_arm(np.array(self.card.signature), signature(arm.chain))

    def rehearse(self) -> tuple[float, Array]:
        """The median time of a call, and its points, on inputs that are the same for every session."""
        rng = np.random.default_rng(0)
        inputs = {item.name: rng.random(item.shape, np.float32) for item in self._session.get_inputs()}
        times = []
        for _ in range(15):
            started = time.perf_counter()
            points = self._session.run(None, inputs)[1]
            times.append(time.perf_counter() - started)
        return float(np.median(times)), points


def open_model(arm: Arm, settings: FlowSettings) -> Session | None:
    """None if there is no model for this arm, or none is wanted."""
    session = _find(arm, settings)
    if session is None or settings.provider == "cpu":
        return session
    try:
        on_gpu, faster = _on_cuda(session, settings.samples)
    except ModelError as error:
        if settings.provider == "cuda":
            raise ModelError(
                f"flow.provider is 'cuda', but CUDA is not usable: {error}. "
                "Install the CUDA and cuDNN versions "
                "that onnxruntime-gpu needs, or set flow.provider:=auto."
            ) from error
        return session
    return on_gpu if faster or settings.provider == "cuda" else session


def _find(arm: Arm, settings: FlowSettings) -> Session | None:
    if settings.model == "none":
        return None
    if settings.model != "auto":
        session = Session(expanded(settings.model), settings.samples)
        if not session.fits(arm):
            raise ModelError(
                f"The model {session.path} is for '{session.card.arm}', "
                "whose kinematics differ from those of "
                f"'{arm.name}'. Train one with 'contact-flow-filter train', or set flow.model:=auto."
            )
        return session
    for path in shipped_models():
        if (session := Session(path, settings.samples)).fits(arm):
            return session
    logger.warning(
        "No shipped flow model fits '%s', so proposals come from geometry. To train one, run "
        "'contact-flow-filter train --urdf FILE --out DIR', then set flow.model:=DIR/model.onnx.",
        arm.name,
    )
    return None


def _on_cuda(on_cpu: Session, samples: int) -> tuple[Session, bool]:
    """A CUDA session that gives the CPU's samples, and whether it is clearly the faster one."""
    if _PROVIDERS["cuda"] not in ort.get_available_providers():
        raise ModelError("this build of ONNX Runtime has no CUDA")
    ort.set_default_logger_severity(4)
    if hasattr(ort, "preload_dlls"):  # since 1.21; it finds the CUDA and cuDNN that pip installed
        with redirect_stdout(io.StringIO()):  # it prints those that it misses, and the session then says so
            ort.preload_dlls()
    on_gpu = Session(on_cpu.path, samples, "cuda")
    try:
        gpu_time, gpu_points = on_gpu.rehearse()
    except Exception as error:
        raise ModelError(str(error)) from error
    cpu_time, cpu_points = on_cpu.rehearse()
    if not np.median(abs(gpu_points - cpu_points)) < 1e-3:
        raise ModelError("its samples differ from the CPU's")
    return on_gpu, gpu_time < 0.8 * cpu_time
