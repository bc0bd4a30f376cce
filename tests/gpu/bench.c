/* Times a device. */
#include "tests/gpu/suite.h"

static const struct suite_case cases[] = {
#define TEST(name)
#define BENCH(name) {#name, name},
#include "tests/gpu/cases.def"
    {0},
};

int main(int argc, char **argv)
{
    return suite_run(cases, argc, argv);
}
