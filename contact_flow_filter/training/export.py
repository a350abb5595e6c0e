"""From torch to an ONNX file that carries its card."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator

from contact_flow_filter.errors import ModelError
from contact_flow_filter.files import replacing
from contact_flow_filter.flow.card import INPUTS, METADATA_KEY, OUTPUTS, ModelCard
from contact_flow_filter.training.data import ContactData
from contact_flow_filter.training.prepared import PreparedArm


def to_onnx(sampler: torch.nn.Module, arm: PreparedArm) -> onnx.ModelProto:
    """The sampler's graph, checked against torch on inputs other than those that it was traced with."""
    sampler = sampler.cpu().eval()
    traced, fresh = (_inputs(arm, samples) for samples in (5, 64))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # they concern torch's own internals
        samples = {0: torch.export.Dim("samples", min=2)}
        program = torch.onnx.export(
            sampler,
            traced,
            input_names=INPUTS,
            output_names=OUTPUTS,
            dynamic_shapes=(None, None, None, None, None, samples, samples),
            opset_version=18,
            verbose=False,
        )
        assert program is not None
        model: onnx.ModelProto = program.model_proto
        onnx.helper.strip_doc_string(model)
        graph = model.graph
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            part.ClearField("metadata_props")  # stack traces, with the paths of this machine
        expected = sampler(*fresh)[1].numpy()
        feeds = {name: value.numpy() for name, value in zip(INPUTS, fresh, strict=True)}
        _, points = ReferenceEvaluator(model).run(None, feeds)
    # Rounding can tip a rare sample into the next cell of the surface field.
    if not (error := np.quantile(abs(points - expected), 0.9)) < 1e-4:
        raise ModelError(f"The ONNX export is {error:.2g} m off torch. Try another version of torch.")
    return model


def save(model: onnx.ModelProto, card: ModelCard, path: Path) -> None:
    onnx.helper.set_model_props(model, {METADATA_KEY: card.to_json()})
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _inputs(arm: PreparedArm, samples: int) -> tuple[torch.Tensor, ...]:
    poses, residual, noise, sensors = ContactData(arm, torch.device("cpu")).draw(1)[:4]
    square = torch.linalg.qr(noise).R  # the same covariance, from one error for each channel
    return poses, residual, square, sensors, torch.ones(1), torch.rand(samples), torch.randn(samples, 2, 3)
