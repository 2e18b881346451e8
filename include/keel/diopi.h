/* DIOPI's types, and the functions that its runtime gives to a kernel library. DIOPI is DeepLink's device-independent
 * operator interface; these declarations have its binary layout, so a library built with its own headers works too. */
#ifndef KEEL_DIOPI_H
#define KEEL_DIOPI_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
  diopiSuccess = 0,
  diopiErrorOccurred = 1,
  diopiNotInited = 2,
  diopi5DNotSupported = 12,
  diopiNoImplement = 13,        /* Keel runs the call its ordinary way, */
  diopiForceFallbackToCPU = 14, /* and likewise for this. The outputs must be untouched. */
  diopiDtypeNotSupported = 1000
} diopiError_t;

typedef enum {
  diopi_dtype_int8,
  diopi_dtype_uint8,
  diopi_dtype_int16,
  diopi_dtype_uint16,
  diopi_dtype_int32,
  diopi_dtype_uint32,
  diopi_dtype_int64,
  diopi_dtype_uint64,
  diopi_dtype_float16,
  diopi_dtype_float32,
  diopi_dtype_float64,
  diopi_dtype_bool,
  diopi_dtype_bfloat16,
  diopi_dtype_tfloat32,
  diopi_dtype_complex32,
  diopi_dtype_complex64,
  diopi_dtype_complex128,
  diopi_dtype_unsupported = 255
} diopiDtype_t;

typedef enum { diopi_host, diopi_device } diopiDevice_t;
typedef enum { ReductionNone, ReductionMean, ReductionSum, ReductionEND } diopiReduction_t;
typedef enum { RoundModeNone, RoundModeTrunc, RoundModeFloor, RoundModeEND } diopiRoundMode_t;

typedef struct {
  const int64_t* data;
  int64_t len;
} diopiSize_t;

typedef struct {
  diopiDtype_t stype;
  union {
    double fval;  /* For every floating-point type. */
    int64_t ival; /* For the others. */
  };
} diopiScalar_t;

/* The runtime defines these structs. A handle is valid until the operator that was given it returns. */
typedef struct diopiContext* diopiContextHandle_t;
typedef struct diopiTensor* diopiTensorHandle_t;
typedef const struct diopiTensor* diopiConstTensorHandle_t;
typedef struct diopiGenerator* diopiGeneratorHandle_t;
typedef const struct diopiGenerator* diopiConstGeneratorHandle_t;
typedef void* diopiStreamHandle_t;
typedef int8_t diopiDeviceIndex_t;

const char* diopiGetVersion(void);

/* Tensors. Data is the first element's address, and strides count elements. A null tensor has 0 elements. */

diopiError_t diopiGetTensorData(diopiTensorHandle_t tensor, void** data);
diopiError_t diopiGetTensorDataConst(diopiConstTensorHandle_t tensor, const void** data);
diopiError_t diopiGetTensorShape(diopiConstTensorHandle_t tensor, diopiSize_t* shape);
diopiError_t diopiGetTensorStride(diopiConstTensorHandle_t tensor, diopiSize_t* stride);
diopiError_t diopiGetTensorDtype(diopiConstTensorHandle_t tensor, diopiDtype_t* dtype);
diopiError_t diopiGetTensorDevice(diopiConstTensorHandle_t tensor, diopiDevice_t* device);
diopiError_t diopiGetTensorDeviceIndex(diopiConstTensorHandle_t tensor, diopiDeviceIndex_t* index);
diopiError_t diopiGetTensorNumel(diopiConstTensorHandle_t tensor, int64_t* count);
diopiError_t diopiGetTensorElemSize(diopiConstTensorHandle_t tensor, int64_t* bytes);

/* In Keel a tensor's storage starts at its first element, and ends with its last. */
diopiError_t diopiGetTensorStoragePtr(diopiConstTensorHandle_t tensor, void** data);
diopiError_t diopiGetTensorStorageOffset(diopiConstTensorHandle_t tensor, int64_t* offset);
diopiError_t diopiGetTensorStorageNbytes(diopiConstTensorHandle_t tensor, size_t* bytes);

/* A library is never given a sparse tensor, so the last three fail. */
diopiError_t diopiIsTensorSparse(diopiConstTensorHandle_t tensor, bool* sparse);
diopiError_t diopiGetTensorCrowIndices(diopiConstTensorHandle_t tensor, diopiConstTensorHandle_t* part);
diopiError_t diopiGetTensorColIndices(diopiConstTensorHandle_t tensor, diopiConstTensorHandle_t* part);
diopiError_t diopiGetTensorValues(diopiConstTensorHandle_t tensor, diopiConstTensorHandle_t* part);

/* Contexts */

diopiError_t diopiGetCurrentDeviceIndex(diopiDeviceIndex_t* index);
/* The vendor's own stream; null for a library that computes on the CPU. */
diopiError_t diopiGetStream(diopiContextHandle_t context, diopiStreamHandle_t* stream);
/* The memory lasts for the work that the operator queues on that stream. A null stride means contiguous. */
diopiError_t diopiRequireTensor(diopiContextHandle_t context, diopiTensorHandle_t* tensor, const diopiSize_t* shape,
                                const diopiSize_t* stride, diopiDtype_t dtype, diopiDevice_t device);
diopiError_t diopiRequireBuffer(diopiContextHandle_t context, diopiTensorHandle_t* tensor, int64_t bytes,
                                diopiDevice_t device);

/* Generators. In Keel each launch has a seed of its own, and the state is 16 bytes on the host: seed, then offset. */

diopiError_t diopiGeneratorGetState(diopiContextHandle_t context, diopiConstGeneratorHandle_t generator,
                                    diopiTensorHandle_t* state);
diopiError_t diopiGeneratorSetState(diopiGeneratorHandle_t generator, diopiConstTensorHandle_t state);
diopiError_t diopiGeneratorGetSeedAndOffset(diopiGeneratorHandle_t generator, uint64_t* seed, uint64_t* offset);
diopiError_t diopiGeneratorSetSeedAndOffset(diopiGeneratorHandle_t generator, uint64_t seed, uint64_t offset);

/* A range in the profile. `record` is the runtime's, from the start to the end. */

diopiError_t diopiRecordStart(const char* name, void** record);
diopiError_t diopiRecordEnd(void** record);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* KEEL_DIOPI_H */
