/* Hashing. Keys are made of these digests, so any change to their definition reruns everyone's work. */
#include "workflows/model/digest.h"

#include "workflows/model/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A file's digest is that of its chunks' digests, so that several threads can share the work. */
#define CHUNK_BYTES (INT64_C(4) << 20)
#define READ_BYTES 65536
#define MAX_THREADS 8

struct digest digest_of(const void *bytes, size_t length)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, length);
    return (struct digest){hash.high64, hash.low64};
}

struct digest_text digest_text(struct digest digest)
{
    struct digest_text result = {0};
    for (int i = 0; i < 32; i++)
        result.text[i] = "0123456789abcdef"[((i < 16 ? digest.high : digest.low) >> (60 - i % 16 * 4)) & 15];
    return result;
}

bool digest_parse(const char *text, struct digest *digest)
{
    *digest = (struct digest){0};
    for (int i = 0; i < 32; i++) {
        if (!g_ascii_isxdigit(text[i]))
            return false;
        uint64_t *half = i < 16 ? &digest->high : &digest->low;
        *half = *half << 4 | (uint64_t)((text[i] & 15) + 9 * (text[i] >> 6));
    }
    return true;
}

guint digest_hash(gconstpointer digest)
{
    return (guint)((const struct digest *)digest)->low;
}

gboolean digest_equal(gconstpointer one, gconstpointer other)
{
    return memcmp(one, other, sizeof(struct digest)) == 0;
}

struct hashing {
    int descriptor;
    int count, next; /* of chunks */
    int failure;     /* an errno */
    XXH128_canonical_t *chunks;
};

static void *hash_chunks(void *argument)
{
    struct hashing *hashing = argument;
    char buffer[READ_BYTES];
    for (int chunk; (chunk = g_atomic_int_add(&hashing->next, 1)) < hashing->count;) {
        XXH3_state_t state;
        XXH3_128bits_reset(&state);
        int64_t offset = chunk * CHUNK_BYTES, end = offset + CHUNK_BYTES;
        ssize_t got = 0;
        while (offset < end && (got = pread(hashing->descriptor, buffer,
                                            (size_t)MIN(READ_BYTES, end - offset), offset)) > 0) {
            XXH3_128bits_update(&state, buffer, (size_t)got);
            offset += got;
        }
        if (got < 0)
            g_atomic_int_set(&hashing->failure, errno);
        XXH128_canonicalFromHash(&hashing->chunks[chunk], XXH3_128bits_digest(&state));
    }
    return NULL;
}

static bool digest_file(const char *path, int64_t size, struct digest *digest, GError **error)
{
    struct hashing hashing = {.descriptor = open(path, O_RDONLY | O_CLOEXEC),
                              .count = (int)(size / CHUNK_BYTES + 1)};
    if (hashing.descriptor < 0)
        return error_system(error, path, "read it");
    hashing.chunks = g_new(XXH128_canonical_t, (size_t)hashing.count);
    GThread *threads[MAX_THREADS];
    int helpers =
        hashing.count == 1 ? 0 : MIN(MIN(hashing.count, MAX_THREADS), (int)g_get_num_processors()) - 1;
    for (int i = 0; i < helpers; i++)
        threads[i] = g_thread_new("hash", hash_chunks, &hashing);
    hash_chunks(&hashing);
    for (int i = 0; i < helpers; i++)
        g_thread_join(threads[i]);
    *digest = digest_of(hashing.chunks, (size_t)hashing.count * sizeof *hashing.chunks);
    g_free(hashing.chunks);
    close(hashing.descriptor);
    errno = hashing.failure;
    return !hashing.failure || error_system(error, path, "read it");
}

/* A walk writes a listing, with either each file's digest or its size, times and inode. */
struct walk {
    bool content;
    GString *listing;
    struct stamp stamp;
};

/* The folders that a walk is in, to notice a link that leads back to one. */
struct trail {
    const struct stat *status;
    const struct trail *outer;
};

struct facts {
    int64_t size, inode, times[4];
};

static struct facts facts_of(const struct stat *status)
{
    return (struct facts){
        status->st_size,
        (int64_t)status->st_ino,
        {status->st_mtim.tv_sec, status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec}};
}

static int64_t stamp_value(struct digest digest)
{
    return (int64_t)(digest.low >> 1);
}

int64_t stamp_of(const struct stat *status)
{
    struct facts facts = facts_of(status);
    return stamp_value(digest_of(&facts, sizeof facts));
}

static bool list_file(struct walk *walk, const char *path, const struct stat *status, GError **error)
{
    if (walk->content) {
        struct digest digest;
        if (!digest_file(path, status->st_size, &digest, error))
            return false;
        g_string_append(walk->listing, digest_text(digest).text);
        return true;
    }
    struct facts facts = facts_of(status);
    g_string_append_len(walk->listing, (const char *)&facts, sizeof facts);
    walk->stamp.size += status->st_size;
    walk->stamp.changed = MAX(walk->stamp.changed, status->st_ctim.tv_sec);
    return true;
}

static bool is_left_out(const char *path, const struct stat *status, const struct trail *trail)
{
    if (!S_ISDIR(status->st_mode))
        return !S_ISREG(status->st_mode);
    for (; trail; trail = trail->outer)
        if (trail->status->st_ino == status->st_ino && trail->status->st_dev == status->st_dev)
            return true;
    g_autofree char *mark = path_join(path, WORK_FOLDER_MARK);
    return g_str_has_suffix(path, "/__pycache__") || access(mark, F_OK) == 0;
}

static bool list_folder(struct walk *walk, const char *folder, const struct trail *trail, GError **error)
{
    g_auto(GStrv) names = folder_list(folder, error);
    if (!names)
        return false;
    g_string_append_c(walk->listing, '[');
    for (char **name = names; *name; name++) {
        g_autofree char *path = path_join(folder, *name);
        struct stat status;
        if (stat(path, &status) != 0) {
            if (errno == ENOENT || errno == ELOOP) /* a link that leads nowhere */
                continue;
            return error_system(error, path, "read it");
        }
        if (is_left_out(path, &status, trail))
            continue;
        g_string_append_printf(walk->listing, "/%s/", *name);
        if (S_ISDIR(status.st_mode) ? !list_folder(walk, path, &(struct trail){&status, trail}, error)
                                    : !list_file(walk, path, &status, error))
            return false;
    }
    g_string_append_c(walk->listing, ']');
    return true;
}

static bool walk_path(struct walk *walk, const char *path, struct digest *digest, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_system(error, path, "read it");
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_fail(error, "%s: is neither a file nor a folder", path);
    g_autoptr(GString) listing = walk->listing = g_string_new(NULL);
    if (S_ISDIR(status.st_mode) ? !list_folder(walk, path, &(struct trail){&status, NULL}, error)
                                : !list_file(walk, path, &status, error))
        return false;
    *digest = digest_of(listing->str, listing->len);
    return true;
}

bool digest_path(const char *path, struct digest *digest, GError **error)
{
    return walk_path(&(struct walk){.content = true}, path, digest, error);
}

bool stamp_path(const char *path, struct stamp *stamp, GError **error)
{
    struct walk walk = {.content = false};
    struct digest digest;
    if (!walk_path(&walk, path, &digest, error))
        return false;
    *stamp = walk.stamp;
    stamp->value = stamp_value(digest);
    return true;
}
