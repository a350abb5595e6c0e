"""Compiles the observer and the filter side by side. Else each of the tests' workers would compile both."""

from concurrent.futures import ProcessPoolExecutor

from contact_flow_filter import ContactEstimator, reference_urdf
from contact_flow_filter.observer.observer import rehearse
from contact_flow_filter.progress import no_progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import Urdf

if __name__ == "__main__":
    with ProcessPoolExecutor(1) as pool:
        observer = pool.submit(rehearse, Arm(Urdf.from_file(reference_urdf())), no_progress)
        ContactEstimator(reference_urdf())
        observer.result()
