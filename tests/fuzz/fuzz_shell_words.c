/* The words of a command. */
#include "engine/plan/shell_words.h"
#include "tests/fuzz/fuzz.h"

void fuzz(char *bytes, size_t size)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    shell_words(bytes, words, words);
    for (guint i = 0; i < words->len; i++)
        g_assert_true(*(char *)words->pdata[i] && strlen(words->pdata[i]) <= size);
}
