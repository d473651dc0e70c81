// cuBLAS on registered matrices, by their host addresses. The numbers are small enough to be exact.
#include <vector>

#include <cublas_v2.h>

#include "check.h"

static const unsigned SIDE = 1100, COUNT = SIDE * SIDE;

struct Matrix : std::vector<float> {
    Matrix() : vector(COUNT)
    {
        CHECK(cudaHostRegister(data(), COUNT * sizeof(float), 0));
    }

    ~Matrix()
    {
        CHECK(cudaHostUnregister(data()));
    }
};

int main()
{
    const float zero = 0, one = 1, two = 2;
    Matrix a, shift, product;
    cublasHandle_t blas;
    require(!cublasCreate(&blas), "cublasCreate failed");

    // Multiplying by it moves every column one place to the left.
    fill(shift.data(), COUNT, [](unsigned i) { return i % SIDE == (i / SIDE + 1) % SIDE; });
    for (unsigned round = 0; round < 2; round++) {
        auto element = [=](unsigned i) { return (i % COUNT + round) % 251; };
        fill(a.data(), COUNT, element);
        require(!cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, a.data(), SIDE,
                             shift.data(), SIDE, &zero, product.data(), SIDE),
                "cublasSgemm failed");
        require(!cublasSaxpy(blas, COUNT, &two, a.data(), 1, product.data(), 1),
                "cublasSaxpy failed");
        wait_for_kernels();
        expect(product.data(), COUNT, "cuBLAS",
               [=](unsigned i) { return element(i + SIDE) + 2 * element(i); });
    }
    cublasDestroy(blas);
    return 0;
}
