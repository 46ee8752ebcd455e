hone_library(quantizer PUBLIC hone_compiler PRIVATE onnx_messages ${ONNX_LIBRARY})
