/* The loop of working and saving. */
#include "stages/svm/progress.h"

#include <stdlib.h>
#include <string.h>

#define NAME "svm"

void archive_field(struct archive *archive, void *bytes, size_t size)
{
    if (archive->restored) {
        memcpy(bytes, archive->restored, size);
        archive->restored += size;
        return;
    }
    struct checkpoint_part *parts = realloc(archive->parts, (archive->count + 1) * sizeof *parts);
    if (parts) {
        parts[archive->count++] = (struct checkpoint_part){bytes, size};
        archive->parts = parts;
    }
    archive->incomplete |= !parts;
}

void progress_run(struct checkpoint *checkpoint, void *work, bool (*advance)(void *work),
                  void (*list)(void *work, struct archive *archive))
{
    size_t size;
    char *saved = checkpoint_load(checkpoint, NAME, &size);
    if (saved)
        list(work, &(struct archive){.restored = saved});
    free(saved);
    while (!advance(work)) {
        struct archive archive = {0};
        list(work, &archive);
        if (!archive.incomplete)
            checkpoint_save(checkpoint, NAME, archive.parts, archive.count);
        free(archive.parts);
    }
}
