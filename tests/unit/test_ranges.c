/* A sweep's ranges give the values that one would have typed, both ends included. */
#include "tests/unit/suite.h"
#include "workflows/language/sweep.h"

static const struct {
    enum axis_kind kind;
    const char *texts[3], *expected;
} examples[] = {{AXIS_STEP, {"0", "0.5", "0.1"}, "0 0.1 0.2 0.3 0.4 0.5"},
                {AXIS_STEP, {"-0.3", "0.1", "0.1"}, "-0.3 -0.2 -0.1 0 0.1"},
                {AXIS_STEP, {"3", "1", "-1"}, "3 2 1"},
                {AXIS_STEP, {"0", "10", "3"}, "0 3 6 9"},
                {AXIS_STEP, {"5", "5", "1"}, "5"},
                {AXIS_STEP, {"1e6", "2e6", "1e6"}, "1000000 2000000"},
                {AXIS_STEP, {"5400000.2", "5400000.3", "0.1"}, "5400000.2 5400000.3"},
                {AXIS_FACTOR, {"1e-3", "1", "10"}, "0.001 0.01 0.1 1"},
                {AXIS_FACTOR, {"1", "1000", "10"}, "1 10 100 1000"},
                {AXIS_FACTOR, {"100", "0.01", "0.1"}, "100 10 1 0.1 0.01"},
                {AXIS_FACTOR, {"0.03125", "2", "4"}, "0.03125 0.125 0.5 2"},
                {AXIS_STEP, {"0", "1", "0"}, "x never gets from 0 to 1 with step 0"},
                {AXIS_STEP, {"2", "1", "1"}, "x never gets from 2 to 1 with step 1"},
                {AXIS_FACTOR, {"0", "1", "10"}, "x never gets from 0 to 1 with factor 10"},
                {AXIS_FACTOR, {"1", "0", "0.5"}, "x never gets from 1 to 0 with factor 0.5"},
                {AXIS_FACTOR, {"1", "8", "1"}, "x never gets from 1 to 8 with factor 1"},
                {AXIS_FACTOR, {"1", "4", "-2"}, "x never gets from 1 to 4 with factor -2"},
                {AXIS_STEP, {"0", "1,5", "1"}, "'to' of x must be a number, not '1,5'"},
                {AXIS_STEP,
                 {"0", "1e12", "1"},
                 "x has more than 10,000,000 values, which is the limit of a stage's tasks"}};

START_TEST(expands_or_says_why_not)
{
    g_autoptr(GError) error = NULL;
    struct axis axis = {.name = "x", .kind = examples[_i].kind};
    g_autoptr(GPtrArray) values = sweep_values(&axis, examples[_i].texts, NULL, &error);
    if (values)
        g_ptr_array_add(values, NULL);
    g_autofree char *text = values ? g_strjoinv(" ", (char **)values->pdata) : g_strdup(error->message);
    ck_assert_str_eq(text, examples[_i].expected);
}
END_TEST

/* The oracle counts in whole thousandths, which are exact. */
START_TEST(decimal_steps_are_exact)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 3000; trial++) {
        int64_t from = (int64_t)g_rand_int_range(random, -1000, 1000) * (trial % 2 ? 1 : 9999991);
        int64_t step = g_rand_int_range(random, 1, 300) * (trial % 3 ? 1 : -1);
        int steps = g_rand_int_range(random, 0, 30);
        g_autofree char *line =
            g_strdup_printf("%.3f %.3f %.3f", from / 1e3, (from + steps * step) / 1e3, step / 1e3);
        g_auto(GStrv) texts = g_strsplit(line, " ", 3);
        struct axis axis = {.name = "x", .kind = AXIS_STEP};
        g_autoptr(GPtrArray) values = sweep_values(&axis, (const char *const *)texts, NULL, NULL);
        ck_assert_msg(values && (int)values->len == steps + 1, "%s: wrong count", line);
        for (int i = 0; i <= steps; i++)
            ck_assert_msg(g_ascii_strtod(values->pdata[i], NULL) == (from + i * step) / 1e3, "%s gave %s",
                          line, (char *)values->pdata[i]);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, expands_or_says_why_not, 0, G_N_ELEMENTS(examples));
    tcase_add_test(tests, decimal_steps_are_exact);
}
