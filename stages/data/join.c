/* An array whose columns are those of other arrays. */
#include "stages/data/array.h"

#define BATCH_VALUES (1 << 15)

struct join {
    struct array array;
    int64_t batch, count; /* rows, and columns */
    struct column columns[];
};

static bool read_joined(const struct array *array, int64_t first, int64_t count, double *values,
                        void *scratch, GError **error)
{
    const struct join *join = (const struct join *)array;
    double *whole = scratch;
    for (int64_t row = first / join->count, end = row + count / join->count; row < end; row += join->batch) {
        int64_t rows = MIN(join->batch, end - row);
        for (int64_t i = 0; i < join->count; i++) {
            const struct column *column = &join->columns[i];
            int64_t width = array_columns(column->array);
            if ((i == 0 || column->array != column[-1].array) &&
                !array_read(column->array, row * width, rows * width, whole, error))
                return false;
            for (int64_t j = 0; j < rows; j++)
                values[j * join->count + i] = whole[j * width + column->index];
        }
        values += rows * join->count;
    }
    return true;
}

struct array *array_join(const struct column *columns, int64_t count)
{
    struct join *join = g_malloc0(sizeof *join + (size_t)count * sizeof *columns);
    struct array *array = &join->array;
    const struct array *first = columns->array;
    *array = (struct array){.file = first->file,
                            .rank = MAX(first->rank, 2),
                            .shape = {first->shape[0], first->shape[1]},
                            .elements = first->elements / array_columns(first) * count,
                            .type = first->type,
                            .finite = true,
                            .read = read_joined};
    array->shape[array->rank - 1] = join->count = count;
    int64_t widest = 1;
    bool threads = true;
    for (int64_t i = 0; i < count; i++) {
        const struct array *part = (join->columns[i] = columns[i]).array;
        array->type = part->type == array->type ? array->type : NUMBER_FLOAT64;
        array->finite &= part->finite;
        array->held += i == 0 || part != columns[i - 1].array ? part->held : 0;
        threads &= part->piece > 0;
        widest = MAX(widest, array_columns(part));
    }
    join->batch = MAX(BATCH_VALUES / widest, 1);
    array->piece = threads ? join->batch * count : 0;
    array->scratch = (size_t)(join->batch * widest) * sizeof(double);
    return array;
}
