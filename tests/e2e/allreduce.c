/* allreduce NUMBER [FILE]: an MPI program for the tests. Each rank prints its number, the size, and the sum
 * of all NUMBERs. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long own = strtol(argv[1], NULL, 10), sum;
    MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    printf("%d/%d=%ld\n", rank, size, sum);
    /* With a file's name, the last rank makes that late, and MPI_Finalize must hold the others back until
     * then. */
    if (argc > 2 && rank == size - 1) {
        usleep(300000);
        fclose(fopen(argv[2], "w"));
    }
    MPI_Finalize();
    return argc > 2 && access(argv[2], F_OK) != 0;
}
