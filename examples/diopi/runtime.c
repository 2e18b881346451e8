#include "runtime.h"

diopiError_t diopiGetTensorDataConst(diopiConstTensorHandle_t tensor, const void** data) {
  *data = tensor->data;
  return diopiSuccess;
}

diopiError_t diopiGetTensorShape(diopiConstTensorHandle_t tensor, diopiSize_t* shape) {
  *shape = tensor->shape;
  return diopiSuccess;
}

diopiError_t diopiGetTensorStride(diopiConstTensorHandle_t tensor, diopiSize_t* stride) {
  *stride = tensor->stride;
  return diopiSuccess;
}

diopiError_t diopiGetTensorDtype(diopiConstTensorHandle_t tensor, diopiDtype_t* dtype) {
  *dtype = tensor->dtype;
  return diopiSuccess;
}

diopiError_t diopiGeneratorGetSeedAndOffset(diopiGeneratorHandle_t generator, uint64_t* seed, uint64_t* offset) {
  *seed = generator->seed;
  *offset = generator->offset;
  return diopiSuccess;
}

diopiError_t diopiGeneratorSetSeedAndOffset(diopiGeneratorHandle_t generator, uint64_t seed, uint64_t offset) {
  *generator = (struct diopiGenerator){seed, offset};
  return diopiSuccess;
}
