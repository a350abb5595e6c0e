"""Training the flow model. Once an arm is prepared, this needs only torch, numpy and onnx."""
