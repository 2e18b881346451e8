/* Calls the bundled DIOPI library from plain C, with no Python. */

#include <keel/diopi_operators.h>
#include <stdio.h>

#include "runtime.h"

static struct diopiTensor matrix(float* values) {
  static const int64_t shape[] = {2, 2};
  static const int64_t stride[] = {2, 1};
  return (struct diopiTensor){values, {shape, 2}, {stride, 2}, diopi_dtype_float32};
}

int main(void) {
  float left[] = {1, 2, 3, 4};
  float right[] = {5, 6, 7, 8};
  float product[4] = {0};
  const struct diopiTensor a = matrix(left);
  const struct diopiTensor b = matrix(right);
  struct diopiTensor out = matrix(product);

  if (diopiMm(NULL, &out, &a, &b) != diopiSuccess) {
    fprintf(stderr, "%s\n", diopiGetLastErrorString());
    return 1;
  }
  printf("%g %g\n%g %g\n", product[0], product[1], product[2], product[3]);
  return 0;
}
