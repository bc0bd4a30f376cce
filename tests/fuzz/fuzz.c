/* The entry of every target, and files made of its input. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *copy = memcpy(g_malloc0(size + 1), bytes, size);
    fuzz(copy, size);
    return 0;
}

const char *fuzz_file(const char *signature, const char *bytes, size_t size)
{
    remove("input");
    FILE *file = fopen("input", "we");
    g_assert_true(file && fputs(signature, file) >= 0 && fwrite(bytes, 1, size, file) == size);
    g_assert_true(fclose(file) == 0);
    return "input";
}

bool fuzz_verdict(bool accepted, GError **error)
{
    g_assert_true(accepted ? !*error : *error && *(*error)->message);
    g_clear_error(error);
    return accepted;
}
