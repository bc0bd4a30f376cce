/* DBSCAN against the textbook algorithm, on seeded clouds made to hit its corners. */
#include "stages/compute/random.h"
#include "stages/dbscan/agreement.h"
#include "stages/dbscan/dbscan.h"
#include "tests/unit/suite.h"

#include <glib.h>
#include <math.h>
#include <omp.h>

static double squared_distance(const double *a, const double *b, int64_t columns)
{
    double sum = 0;
    for (int64_t axis = 0; axis < columns; axis++)
        sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
    return sum;
}

static bool are_neighbours(const struct cloud *cloud, int64_t a, int64_t b, double eps)
{
    int64_t columns = cloud->columns;
    return cloud->valid[a] && cloud->valid[b] &&
           squared_distance(cloud->values + a * columns, cloud->values + b * columns, columns) <= eps * eps;
}

static void cluster_naively(const struct cloud *cloud, double eps, int64_t min_points,
                            struct clustering *result)
{
    for (int64_t a = 0; a < cloud->rows; a++) {
        int64_t count = 0;
        for (int64_t b = 0; b < cloud->rows && count < min_points; b++)
            count += are_neighbours(cloud, a, b, eps);
        result->core_points += result->core[a] = count >= min_points;
        result->labels[a] = DBSCAN_NOISE;
    }
    result->noise_points = cloud->rows;
    g_autofree int64_t *queue = g_new(int64_t, cloud->rows + 1);
    for (int64_t start = 0; start < cloud->rows; start++) {
        if (!result->core[start] || result->labels[start] != DBSCAN_NOISE)
            continue;
        queue[0] = start;
        for (int64_t next = 0, end = 1; next < end; next++)
            for (int64_t b = 0; result->core[queue[next]] && b < cloud->rows; b++)
                if (result->labels[b] == DBSCAN_NOISE && are_neighbours(cloud, queue[next], b, eps)) {
                    result->labels[b] = result->clusters;
                    result->noise_points--;
                    queue[end++] = b;
                }
        result->clusters++;
    }
}

/* Compares every vector level with the naive result, and gives the number of clusters. */
static int64_t check(const struct cloud *cloud, double eps, int64_t min_points)
{
    g_autofree int32_t *labels = g_new(int32_t, 2 * cloud->rows + 1);
    g_autofree bool *core = g_new(bool, 2 * cloud->rows + 1);
    struct clustering expected = {.labels = labels + cloud->rows, .core = core + cloud->rows};
    cluster_naively(cloud, eps, min_points, &expected);
    struct dbscan_index *index = dbscan_index_build(&device_cpu, cloud, eps);
    ck_assert_ptr_nonnull(index);
    for (enum simd_level level = SIMD_PORTABLE; level <= simd_level(); level++) {
        struct clustering found = {.labels = labels, .core = core};
        memset(labels, 0x55, cloud->rows * sizeof *labels);
        ck_assert(dbscan_cluster(index, min_points, level, &found));
        for (int64_t row = 0; row < cloud->rows; row++)
            if (labels[row] != expected.labels[row] || core[row] != expected.core[row])
                ck_abort_msg(
                    "%ld x %ld, eps %g, min_points %ld, level %d: row %ld is %d (core %d), not %d (%d)",
                    cloud->rows, cloud->columns, eps, min_points, level, row, labels[row], core[row],
                    expected.labels[row], expected.core[row]);
        ck_assert_int_eq(found.clusters, expected.clusters);
        ck_assert_int_eq(found.core_points, expected.core_points);
        ck_assert_int_eq(found.noise_points, expected.noise_points);
    }
    dbscan_index_free(index);
    return expected.clusters;
}

static int64_t check_values(const double *values, int64_t rows, int64_t columns, double eps,
                            int64_t min_points)
{
    g_autofree bool *valid = g_new(bool, rows + 1);
    for (int64_t row = 0; row < rows; row++)
        valid[row] = isfinite(values[row * columns]);
    return check(&(struct cloud){rows, columns, values, valid}, eps, min_points);
}

/* Blobs of very different widths, in units of eps, some of them flat or single spots. */
static double *draw_blobs(uint64_t *seed, int64_t rows, int64_t columns)
{
    int64_t blobs = 1 + random_below(seed, 12);
    double *values = g_new(double, rows *columns + 1), room = 1 + 12 * random_unit(seed) / columns;
    g_autofree double *centres = g_new(double, blobs *columns), *widths = g_new(double, blobs *columns);
    for (int64_t blob = 0; blob < blobs; blob++) {
        double width = random_below(seed, 8) ? pow(100, random_unit(seed)) / columns / 2 : 0;
        for (int64_t i = blob * columns; i < (blob + 1) * columns; i++) {
            centres[i] = room * random_unit(seed);
            widths[i] = random_below(seed, 6) ? width : 0;
        }
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t axis = 0, i = random_below(seed, blobs) * columns; axis < columns; axis++, i++)
            values[row * columns + axis] = centres[i] + widths[i] * (random_unit(seed) - random_unit(seed));
    return values;
}

static int64_t check_random_cloud(uint64_t seed, int64_t columns)
{
    static const double steps[] = {0, 0, 1, 3, 5, 13}, offsets[] = {0, -17, 5432100.12};
    static const double units[] = {1, 0.01, 0.3}, outliers[] = {1e7, -1e13, 1e300};
    static const int64_t min_points[] = {1, 2, 3, 4, 5, 8, 12, 20, 50, 120, 300};
#define PICK(list) list[random_below(&seed, G_N_ELEMENTS(list))]
    int64_t rows = random_below(&seed, random_below(&seed, 4) ? 1500 : 70);
    g_autofree double *values = draw_blobs(&seed, rows, columns);
    /* As in a LAS file, a lattice with some steps to eps makes many distances tie with it. */
    double step = PICK(steps), unit = PICK(units), offset = PICK(offsets);
    for (int64_t i = 0; i < rows * columns; i++)
        values[i] = (step ? round(values[i] * step) : values[i]) * unit + offset;
    for (int64_t row = 0, gaps = !random_below(&seed, 3); gaps && row < rows; row++)
        if (!random_below(&seed, 5))
            values[row * columns] = row % 2 ? NAN : INFINITY;
    if (rows && !random_below(&seed, 5))
        values[random_below(&seed, rows * columns)] = PICK(outliers);
    omp_set_num_threads(1 + random_below(&seed, 4));
    return check_values(values, rows, columns, (step ? step : 1) * unit, PICK(min_points));
}

static const int64_t dimensions[] = {1, 2, 3, 3, 3, 4, 7, 10, 19};

START_TEST(equals_the_textbook_algorithm)
{
    int several = 0;
    for (int round = 0; round < 80; round++)
        several += check_random_cloud(1000 * _i + round, dimensions[_i]) > 1;
    ck_assert_msg(several >= 20, "only %d of the clouds have several clusters", several);
}

/* Two slanted sheets a little more than eps apart, whose boxes are within eps. Only one point may bridge
 * them. */
START_TEST(crowded_cells_touch_by_one_pair_or_not_at_all)
{
    enum { ROWS = 3000 };
    static double values[ROWS][3];
    uint64_t seed = _i;
    for (int row = 0; row < ROWS; row++) {
        double along = 0.3 * random_unit(&seed), across = row % 2 * 1.000001;
        values[row][0] = 0.6 * across + 0.8 * along;
        values[row][1] = 0.8 * across - 0.6 * along;
        values[row][2] = _i % 2 * 0.3 * random_unit(&seed);
    }
    ck_assert_int_eq(check_values(*values, ROWS, 3, 1, 5), 2);
    double *bridge = values[ROWS - 1 - 2 * random_below(&seed, 100)], *shore = values[2 * _i];
    memcpy(bridge, (double[]){shore[0] + 0.6 * 0.99999999, shore[1] + 0.8 * 0.99999999, shore[2]},
           sizeof *values);
    ck_assert_int_eq(check_values(*values, ROWS, 3, 1, 5), 1);
}

/* Two caps of spheres about one centre, which no plane parts, with eps at their closest pair and just below.
 */
START_TEST(curved_surfaces_touch_at_exactly_their_closest_pair)
{
    enum { ROWS = 1600 };
    static double values[ROWS][3];
    uint64_t seed = _i;
    double inner = _i % 4 * 0.1, least = INFINITY;
    for (int row = 0; row < ROWS; row++) {
        double radius = inner + row % 2, turn = random_unit(&seed), tilt = random_unit(&seed);
        values[row][0] = radius * cos(turn) * cos(tilt);
        values[row][1] = radius * sin(turn) * cos(tilt);
        values[row][2] = radius * sin(tilt);
    }
    for (int a = 0; a < ROWS; a += 2)
        for (int b = 1; b < ROWS; b += 2)
            least = fmin(least, squared_distance(values[a], values[b], 3));
    ck_assert_int_eq(check_values(*values, ROWS, 3, sqrt(least) * (1 - 1e-15), 5), 2);
    ck_assert_int_eq(check_values(*values, ROWS, 3, sqrt(least) * (1 + 1e-15), 5), 1);
}

/* More candidates than one batch holds, and counts on both sides of min_points. */
START_TEST(large_min_points_are_counted_exactly)
{
    enum { ROWS = 6000 };
    static double values[ROWS][3];
    uint64_t seed = _i;
    for (int row = 0; row < ROWS; row++)
        for (int axis = 0; axis < 3; axis++)
            values[row][axis] = random_below(&seed, 25) * 0.1;
    ck_assert_int_eq(check_values(*values, ROWS, 3, 1, 1100 + 400 * _i), 1);
}

START_TEST(a_border_point_joins_the_first_cluster_and_links_none)
{
    static const double values[] = {1.9, 2, 2.5, 2.6, 1, 0.1, -0.2, -0.5, -0.6};
    bool valid[9], core[9];
    int32_t labels[9];
    memset(valid, true, sizeof valid);
    struct clustering clustering = {.labels = labels, .core = core};
    struct dbscan_index *index = dbscan_index_build(&device_cpu, &(struct cloud){9, 1, values, valid}, 0.95);
    ck_assert(dbscan_cluster(index, 4, simd_level(), &clustering));
    ck_assert_mem_eq(labels, ((int32_t[]){0, 0, 0, 0, 0, 1, 1, 1, 1}), sizeof labels);
    ck_assert(!core[4]);
    dbscan_index_free(index);
}

/* These two lie two cells apart on both x and y. */
START_TEST(neighbours_are_found_across_the_corners_of_cells)
{
    ck_assert_int_eq(check_values((double[]){0, 0, 0, 0.569, 0.569, 5.9, 1.16, 1.16, 5.9}, 3, 3, 1, 2), 1);
}

START_TEST(any_eps_and_any_range_is_exact)
{
    static const double sizes[] = {5e-324, 1e-200, 1e-160, 1e-139, 1e-9, 1, 1e9, 1e139, 1e160, 1.7e308};
    uint64_t seed = 1;
    double values[600];
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(sizes); j++) {
            for (size_t k = 0; k < G_N_ELEMENTS(values); k++)
                values[k] = sizes[j] * ((random_below(&seed, 9) - 4) / 4.0);
            check_values(values, G_N_ELEMENTS(values) / _i, _i, sizes[i], 2);
        }
}

/* The keys just fit, or just do not, and the coordinates have few digits left for the cells. */
START_TEST(a_far_outlier_overflows_no_key)
{
    uint64_t seed = _i;
    for (int power = 10; power < 70; power++) {
        g_autofree double *values = draw_blobs(&seed, 300, _i);
        for (int axis = 0; axis < _i; axis++)
            values[axis] = ldexp(power % 2 ? -1.1 : 1.1, power);
        check_values(values, 300, _i, 1, 4);
    }
}

static double rand_index(const int32_t *labels, const int32_t *classes, int64_t rows)
{
    double index;
    ck_assert(agreement_rand_index(&device_cpu, labels, classes, INT32_MIN, rows, &index));
    return index;
}

START_TEST(the_rand_index_counts_pairs)
{
    enum { ROWS = 400 };
    uint64_t seed = _i;
    int32_t labels[ROWS], classes[ROWS], scale = _i % 2 ? -100000000 : 1;
    for (int row = 0; row < ROWS; row++) {
        labels[row] = row / (1 + 20 * _i) % 37 + random_below(&seed, 2) - 1;
        classes[row] =
            random_below(&seed, 9) ? (labels[row] + !random_below(&seed, 4)) % 7 * scale : INT32_MIN;
    }
    double all = 0, in_cluster = 0, in_class = 0, in_both = 0;
    for (int a = 0; a < ROWS; a++)
        for (int b = 0; b < a; b++)
            if (classes[a] != INT32_MIN && classes[b] != INT32_MIN) {
                all++;
                in_cluster += labels[a] == labels[b];
                in_class += classes[a] == classes[b];
                in_both += labels[a] == labels[b] && classes[a] == classes[b];
            }
    double chance = in_cluster * in_class / all;
    ck_assert_double_eq_tol(rand_index(labels, classes, ROWS),
                            (in_both - chance) / ((in_cluster + in_class) / 2 - chance), 1e-12);
}

START_TEST(the_rand_index_of_trivial_groupings)
{
    ck_assert_double_eq(rand_index((int32_t[]){0, 0, 0}, (int32_t[]){7, 7, 7}, 3), 1);
    ck_assert_double_eq(rand_index((int32_t[]){0, 1, 2}, (int32_t[]){5, 4, 3}, 3), 1);
    ck_assert_double_eq(rand_index((int32_t[]){-1, -1, -1}, (int32_t[]){5, 4, 3}, 3), 0);
    ck_assert_double_nan(rand_index((int32_t[]){0}, (int32_t[]){INT32_MIN}, 1));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, equals_the_textbook_algorithm, 0, G_N_ELEMENTS(dimensions));
    tcase_add_loop_test(tests, crowded_cells_touch_by_one_pair_or_not_at_all, 0, 6);
    tcase_add_loop_test(tests, curved_surfaces_touch_at_exactly_their_closest_pair, 0, 24);
    tcase_add_loop_test(tests, large_min_points_are_counted_exactly, 0, 2);
    tcase_add_test(tests, a_border_point_joins_the_first_cluster_and_links_none);
    tcase_add_test(tests, neighbours_are_found_across_the_corners_of_cells);
    tcase_add_loop_test(tests, any_eps_and_any_range_is_exact, 1, 5);
    tcase_add_loop_test(tests, a_far_outlier_overflows_no_key, 1, 4);
    tcase_add_loop_test(tests, the_rand_index_counts_pairs, 0, 6);
    tcase_add_test(tests, the_rand_index_of_trivial_groupings);
}
