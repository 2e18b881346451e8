#include "ops/linear_algebra_memory.h"

#include "core/torch_version.h"

namespace keel::ops::linear_algebra::memory {
namespace {

using at::Tensor;

struct Matrices {
  explicit Matrices(const Tensor& tensor)
      : count(c10::multiply_integers(tensor.sizes().slice(0, tensor.dim() - 2))),
        rows(tensor.size(-2)),
        columns(tensor.size(-1)),
        longer(std::max(rows, columns)),
        shorter(std::min(rows, columns)) {}

  int64_t count, rows, columns, longer, shorter;
};

// These count the elements that cuSOLVER 12 asks for. They were fitted to the answers of its `bufferSize` functions.
namespace cusolver {

int64_t geqrf(int64_t columns) {
  constexpr int64_t kUnit = release::kHasLargeQrWorkspace ? 1 << 24 : 1 << 18;
  return std::max(3 * kUnit, (2 * kUnit) + ((release::kHasLargeQrWorkspace ? 8192 : 1024) * columns));
}

int64_t orgqr(int64_t rows, int64_t reflectors) {
  return reflectors > 128 ? (128 * rows) + (256 * reflectors) + 16384 : (rows * reflectors) + 32768;
}

int64_t ormqr(int64_t rows, int64_t columns, int64_t reflectors) {
  return (rows * (reflectors + 256)) + (columns * (reflectors + 512)) + 65536;
}

int64_t syevd(int64_t size) {
  return std::max((size * ((3 * size) + 768)) + 65536, (size * ((4 * size) + 128)) + 32768);
}

// This one answers only on a GPU. The constant is an H200's for a small matrix, and the growth is taken to be syevd's.
int64_t geev(int64_t size) { return (4 * size * size) + 33000; }

int64_t syevj(int64_t size) { return size * (size + 40); }

// A matrix that is not square is first reduced by QR, and a wide one is transposed for that.
int64_t gesvdj(const Matrices& a, bool is_full) {
  if (a.rows == a.columns) {
    return (a.rows * ((2 * a.rows) + 72)) + 3072;
  }
  const int64_t reducing = ormqr(a.longer, a.shorter, a.shorter) + (is_full ? 512 * (a.longer - a.shorter) : 0);
  return std::max(geqrf(a.shorter), reducing) + (a.rows < a.columns ? a.rows * a.columns : 0);
}

int64_t gesvd(const Matrices& a) {
  if (a.rows == a.columns) {
    return (a.rows * ((3 * a.rows) + 256)) + 65536;
  }
  return std::max(geqrf(a.shorter), ormqr(a.longer, a.shorter, a.shorter)) + (2 * a.shorter * (a.longer + a.shorter));
}

int64_t gesvda(const Matrices& a) { return a.count * a.shorter * ((4 * a.longer) + (8 * a.shorter)); }

}  // namespace cusolver

// The first tensor of a call has the type that all of it is computed in.
Tensor numbers(Planner& planner, int64_t count) {
  return planner.empty({count}, planner.call().operands()[0].tensor->scalar_type());
}

int64_t result_elements(const Planner& planner) { return c10::multiply_integers(planner.output().sizes); }

bool is_column_major(const Tensor& matrices) { return matrices.mT().is_contiguous(); }

Tensor copy_unless_column_major(Planner& planner, const Tensor& matrices) {
  return is_column_major(matrices) ? matrices : planner.empty_like(matrices);
}

// Returns the number of matrices in the first result.
int64_t systems_of(const Planner& planner) {
  const c10::IntArrayRef sizes = planner.output().sizes;
  return c10::multiply_integers(sizes.slice(0, sizes.size() - 2));
}

// cuBLAS takes many small matrices at once.
void factor_by_qr(Planner& planner, const Matrices& a) {
  if (a.rows <= 256 && a.count >= std::max<int64_t>(2, a.rows / 16)) {
    planner.use_workspace(workspaces::kBlas);
  } else {
    numbers(planner, cusolver::geqrf(a.columns));
  }
}

void factor_by_lu(Planner& planner, const Matrices& a) {
  if (a.count > 1 || a.rows != a.columns) {
    planner.use_workspace(workspaces::kBlas);
  }
}

// All but small systems are solved as two triangular ones, with a permuted copy of the right side. For the adjoint it
// is the solution that is permuted.
void substitute_in_lu(Planner& planner, const Matrices& a, int64_t systems) {
  const int64_t size = a.rows;
  const int64_t sides = result_elements(planner) / std::max<int64_t>(systems * size, 1);
  const bool is_triangular = size == sides ? size > 16 : size > 128 || (size > 8 && sides > (size > 64 ? 2 : 8));
  const Tensor broadcast = numbers(planner, systems > a.count ? systems * size * size : 0);
  const Tensor permutation = planner.empty({is_triangular ? systems * size : 0}, c10::kLong);
  const auto permute = [&] { return numbers(planner, is_triangular ? result_elements(planner) : 0); };
  const Tensor before = planner.call()["adjoint"] == c10::IValue(true) ? Tensor() : permute();
  if (is_triangular || systems > 2 || size <= 8) {
    planner.use_workspace(workspaces::kBlas);
  }
  const Tensor after = before.defined() ? before : permute();
}

}  // namespace

// The Jacobi method always makes the singular vectors. For a batch of small matrices it makes all of them.
void singular_values(Planner& planner) {
  const Call& call = planner.call();
  const Matrices a(planner["A"]);
  const bool has_vectors = call["compute_uv"].toBool();
  const bool is_full = has_vectors && call["full_matrices"].toBool();
  const std::string_view driver = call["driver"].isString() ? call["driver"].toStringView() : "gesvdj";
  planner.lay_out_contiguously(2);  // cuSOLVER gives V by columns, and so its transpose by rows.
  planner.results();
  const Tensor copy = planner.empty_like(planner["A"]);
  if (driver != "gesvdj") {
    numbers(planner, driver == "gesvd" ? cusolver::gesvd(a) : cusolver::gesvda(a));
  } else if (a.longer > 32) {
    const Tensor vectors = numbers(planner, has_vectors ? 0 : (a.rows + a.columns) * a.shorter);
    numbers(planner, cusolver::gesvdj(a, is_full));
  } else if (!has_vectors) {
    numbers(planner, a.count * ((a.rows * a.rows) + (a.columns * a.columns)));
  } else if (!is_full && a.rows != a.columns) {
    numbers(planner, a.count * a.longer * a.longer);
  }
}

// The batched solver takes a whole workspace for each matrix, which is 260 KiB even for the smallest.
void hermitian_eigenvalues(Planner& planner) {
  const Matrices a(planner["A"]);
  planner.results();
  const Tensor vectors = numbers(planner, planner.call()["compute_v"].toBool() ? 0 : planner["A"].numel());
  if (release::kBatchesAllEigenvalues || (a.count > 1 && a.rows <= 32)) {
    numbers(planner, a.count * cusolver::syevd(a.rows));
  } else {
    const bool by_jacobi = planner["A"].scalar_type() == c10::kFloat && a.rows >= 32 && a.rows <= 512;
    numbers(planner, by_jacobi ? cusolver::syevj(a.rows) : cusolver::syevd(a.rows));
  }
}

// A real matrix's eigenvectors come packed in another real one.
void eigenvalues(Planner& planner) {
  const bool unpacks = planner.call().op().stem() == "linalg_eig" && !planner["self"].is_complex();
  planner.results();
  const Tensor copies = numbers(planner, (unpacks ? 2 : 1) * planner["self"].numel());
  numbers(planner, copies.numel() == 0 ? 0 : cusolver::geev(planner["self"].size(-1)));
}

// LinearAlgebra.cpp scales a copy. Its longest series takes five powers of that, and five sums of those. A single
// matrix is copied twice more.
void matrix_exponential(Planner& planner) {
  planner.results();
  if (planner["self"].size(-1) > 1) {
    const Tensor terms = numbers(planner, (systems_of(planner) > 1 ? 10 : 12) * planner["self"].numel());
    planner.use_workspace(workspaces::kBlas);
  }
}

// The reflectors are made in a result, if one has the input's shape.
void qr(Planner& planner) {
  const Matrices a(planner["A"]);
  const bool has_q = planner.call()["mode"].toStringView() != "r";
  planner.results();
  const Tensor packed = numbers(planner, has_q || a.rows <= a.columns ? 0 : planner["A"].numel());
  const Tensor scales = numbers(planner, a.count * a.shorter);
  factor_by_qr(planner, a);
  numbers(planner, has_q ? cusolver::orgqr(a.rows, a.shorter) : 0);
}

void reflectors(Planner& planner) {
  planner.results();
  factor_by_qr(planner, Matrices(planner["self"]));
}

void product_of_reflectors(Planner& planner) {
  planner.results();
  numbers(planner, cusolver::orgqr(planner["input"].size(-2), planner["tau"].size(-1)));
}

void product_with_reflectors(Planner& planner) {
  const Matrices other(planner["input3"]);
  planner.results();
  const Tensor packed = copy_unless_column_major(planner, planner["self"]);
  numbers(planner, cusolver::ormqr(other.rows, other.columns, planner["input2"].size(-1)));
}

// A wide matrix is factored as its transpose.
void least_squares(Planner& planner) {
  const Tensor given = planner["self"];
  const Matrices a(given.size(-2) < given.size(-1) ? given.mT() : given);
  planner.results();
  const Tensor copies = numbers(planner, (given.size(-2) < given.size(-1) ? 2 : 1) * given.numel());
  factor_by_qr(planner, a);
  const Matrices b(planner["b"].dim() < given.dim() ? planner["b"].unsqueeze(-1) : planner["b"]);
  const int64_t systems = result_elements(planner) / std::max<int64_t>(given.size(-1) * b.columns, 1);
  const Tensor broadcast = numbers(planner, systems > a.count ? systems * a.rows * a.columns : 0);
  const auto reflect = [&] { numbers(planner, cusolver::ormqr(a.rows, b.columns, a.columns)); };
  if (given.size(-2) >= given.size(-1)) {
    reflect();
    planner.use_workspace(workspaces::kBlas);
  } else {
    planner.use_workspace(workspaces::kBlas);
    reflect();
  }
}

void packed_lu(Planner& planner) {
  planner.results();
  factor_by_lu(planner, Matrices(planner["A"]));
}

void unpacked_lu(Planner& planner) {
  planner.results();
  const Tensor packed = planner.empty_like(planner["A"]);
  factor_by_lu(planner, Matrices(packed));
}

void inverse(Planner& planner) {
  const Matrices a(planner["A"]);
  planner.results();
  const std::array factors{planner.empty_like(planner["A"]), planner.empty({a.count, a.rows}, c10::kInt)};
  factor_by_lu(planner, a);
  substitute_in_lu(planner, a, a.count);
}

void solve(Planner& planner) {
  const Matrices a(planner["A"]);
  const bool has_vectors = std::ssize(planner.output().sizes) < planner["A"].dim();
  planner.results();
  factor_by_lu(planner, a);
  substitute_in_lu(planner, a, has_vectors ? a.count : systems_of(planner));
}

void solve_by_lu(Planner& planner) {
  planner.results();
  const Tensor factors = copy_unless_column_major(planner, planner["LU"]);
  substitute_in_lu(planner, Matrices(factors), systems_of(planner));
}

void solve_by_ldl(Planner& planner) {
  planner.results();
  copy_unless_column_major(planner, planner["LD"]);
}

// A batch is solved as two triangular systems, for which cuBLAS reads a matrix by rows too.
void solve_by_cholesky(Planner& planner) {
  const Tensor factors = planner["A"];
  const bool is_batch = systems_of(planner) > 1;
  planner.results();
  const Tensor copy = is_batch && factors.is_contiguous() ? factors : copy_unless_column_major(planner, factors);
  if (is_batch) {
    planner.use_workspace(workspaces::kBlas);
  }
}

void inverse_by_cholesky(Planner& planner) {
  planner.results();
  const Tensor factors = planner.empty_like(planner["self"]);
  if (systems_of(planner) > 1) {
    planner.use_workspace(workspaces::kBlas);
  } else {
    planner.empty_like(factors);
  }
}

// cuBLAS reads a matrix by rows or by columns, and cannot broadcast one.
void solve_triangular(Planner& planner) {
  planner.results();
  const Tensor matrices = planner["self"];
  const Matrices a(matrices);
  const bool is_ready = (matrices.stride(-1) == 1 || matrices.stride(-2) == 1) && a.count == systems_of(planner);
  const Tensor copy = numbers(planner, is_ready ? 0 : systems_of(planner) * a.rows * a.rows);
  planner.use_workspace(workspaces::kBlas);
}

}  // namespace keel::ops::linear_algebra::memory
