// This is precompiled for the layers that know PyTorch, since reading its headers takes longer than compiling a file
// does. Files still include what they use.

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <torch/library.h>
