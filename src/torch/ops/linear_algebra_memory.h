#pragma once

#include "targets/cuda/temporaries.h"

// The temporaries of CUDA's factorisations and solvers, whose host code is in cuda/linalg. These take the matrices and
// the workspaces, and leave out most vectors.
namespace keel::ops::linear_algebra::memory {

using cuda::Planner;

void singular_values(Planner& planner);
void hermitian_eigenvalues(Planner& planner);
void eigenvalues(Planner& planner);
void matrix_exponential(Planner& planner);

void qr(Planner& planner);
void reflectors(Planner& planner);
void product_of_reflectors(Planner& planner);
void product_with_reflectors(Planner& planner);
void least_squares(Planner& planner);

void packed_lu(Planner& planner);
void unpacked_lu(Planner& planner);
void inverse(Planner& planner);
void solve(Planner& planner);
void solve_by_lu(Planner& planner);
void solve_by_ldl(Planner& planner);
void solve_by_cholesky(Planner& planner);
void inverse_by_cholesky(Planner& planner);
void solve_triangular(Planner& planner);

}  // namespace keel::ops::linear_algebra::memory
