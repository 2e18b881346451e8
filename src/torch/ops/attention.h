#pragma once

#include <ATen/core/Tensor.h>

namespace keel::ops::attention {

// What all of CUDA's attention operators come down to. Tensors are seen as batch, head, token and feature, and those
// that a call lacks are undefined. Keys and values may have fewer heads than queries.
struct Attention {
  // Queue the work on the current stream. `lse` is the log-sum-exp of each row, and a forward pass needs none.
  void forward() const;
  void backward() const;

  int64_t sequences() const { return query_starts.defined() ? query_starts.numel() - 1 : query.size(0); }

  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  at::Tensor bias;    // Added to the scores, whose shape it has.
  at::Tensor slopes;  // ALiBi's, for each batch and head.
  at::Tensor seed;    // With dropout. Its first eight bytes decide the mask, which is never stored.

  // For a batch of one that holds many sequences end to end: where each starts, and where the last ends.
  at::Tensor query_starts;
  at::Tensor key_starts;
  at::Tensor key_lengths;  // How many of each sequence's keys count.
  at::Tensor block_table;  // Each sequence's pages, where keys and values have a page in place of each batch.

  // How many keys a query sees on each side of its diagonal, or -1 for all. Causal is a `right` of 0.
  int64_t left = -1;
  int64_t right = -1;
  bool from_end = false;  // The diagonal ends at the last key, and does not start at the first.
  double scale = 0;
  double dropout = 0;

  at::Tensor out;
  at::Tensor lse;  // With many sequences it has a batch for each, or one for all.

  at::Tensor out_gradient;
  at::Tensor query_gradient;
  at::Tensor key_gradient;
  at::Tensor value_gradient;
  at::Tensor bias_gradient;
};

// The two operators of Keel's own that those functions launch.
void define_own_operators();

// The arithmetic, on CPU tensors. It holds the scores of only a few rows at a time.
void compute_forward(const Attention& call);
void compute_backward(const Attention& call);

}  // namespace keel::ops::attention
