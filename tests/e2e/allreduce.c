/* allreduce NUMBER: an MPI program for the tests. Each rank prints its number, the size, and the sum of all
 * NUMBERs. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long own = strtol(argv[1], NULL, 10), sum;
    MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    printf("%d/%d=%ld\n", rank, size, sum);
    return MPI_Finalize();
}
