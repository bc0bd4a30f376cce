/* Each test_NAME.c is a program of its own, which adds its tests to the one test case that main.c runs. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);
