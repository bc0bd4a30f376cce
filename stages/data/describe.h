/* Dataset analysis as JSON, whose fields docs/data.md lists. */
#pragma once

#include "stages/data/dataset.h"

void describe_header(const struct dataset_header *header, json_t *analysis);

/* Reads all of the dataset if `full`. */
bool describe_dataset(struct dataset *dataset, bool full, json_t *analysis, GError **error);
