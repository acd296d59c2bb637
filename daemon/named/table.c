#include "daemon/named/table.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/limits.h"
#include "daemon/base/store.h"
#include "proto/system.h"

#define TABLE_NAME "table"
#define TABLE_MAGIC "gpujobT"

static_assert(sizeof(struct buffer_record) == 648 && sizeof(struct applied_log_record) == 48 &&
                  offsetof(struct table, buffers) == 400 && sizeof(struct table) == 5931440,
              "a change to the table's layout needs a new TABLE_VERSION");
static_assert(sizeof(struct table) / TABLE_LOG_BYTES ==
                  offsetof(struct table, totals) / TABLE_LOG_BYTES,
              "the logs' jobs lie where version 1 has them");
static_assert((int)MOST_NAMED_BUFFERS <= (int)TABLE_BUFFERS, "every named buffer has a record");

struct table *table;

static int descriptor;
static off_t file_size;
static bool inherited;

static off_t slots_offset(uint64_t log) {
    return (off_t)((divide_up(sizeof *table, TABLE_LOG_BYTES) + log) * TABLE_LOG_BYTES);
}

/* The file is sparse, and grows to hold what is mapped. */
static void *map(off_t offset, size_t bytes) {
    off_t end = offset + (off_t)bytes;
    if (end > file_size) {
        if (ftruncate(descriptor, end) != 0)
            return NULL;
        file_size = end;
    }
    void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset);
    return address == MAP_FAILED ? NULL : address;
}

static bool map_table(struct failure *failure) {
    table = descriptor < 0 ? NULL : map(0, sizeof *table);
    return table || fail_with_errno(failure, "cannot map the table of named buffers");
}

static bool create(struct failure *failure) {
    descriptor = memfd_create("gpujob-table", MFD_CLOEXEC);
    if (!map_table(failure))
        return false;
    memcpy(table->magic, TABLE_MAGIC, sizeof table->magic);
    table->version = TABLE_VERSION;
    return store_keep_lasting(TABLE_NAME, descriptor, failure);
}

static bool adopt(struct failure *failure) {
    struct {
        char magic[sizeof table->magic];
        uint64_t version;
    } head = {0};
    struct stat status = {0};
    bool readable = pread(descriptor, &head, sizeof head, 0) == sizeof head &&
                    memcmp(head.magic, TABLE_MAGIC, sizeof head.magic) == 0 &&
                    fstat(descriptor, &status) == 0;
    if (readable && (head.version < 1 || head.version > TABLE_VERSION))
        return fail(
            failure, STATUS_INVALID,
            "the stored table of named buffers has format %" PRIu64
            ", and this gpujobd reads formats up to %d; restart with the gpujobd that wrote it "
            "and save the buffers, or stop the service to drop them",
            head.version, TABLE_VERSION);
    file_size = status.st_size;
    if (file_size < (off_t)offsetof(struct table, totals))
        return fail(failure, STATUS_INVALID,
                    "the stored table of named buffers is damaged; stop the service to drop them");
    if (!map_table(failure))
        return false;
    table->version = TABLE_VERSION;
    return true;
}

bool table_open(struct failure *failure) {
    descriptor = store_claim(TABLE_NAME);
    inherited = descriptor >= 0;
    return inherited ? adopt(failure) : create(failure);
}

bool table_is_inherited(void) { return inherited; }

struct applied_job *table_map_slots(uint64_t log, uint64_t size) {
    return map(slots_offset(log), size * sizeof(struct applied_job));
}

void table_clear_slots(uint64_t log) {
    fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, slots_offset(log),
              TABLE_LOG_BYTES);
}
