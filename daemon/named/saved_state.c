#include "daemon/named/saved_state.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/named/applied_log.h"
#include "daemon/named/named_record.h"
#include "daemon/named/remainders.h"
#include "daemon/named/saved_copy.h"

static const struct buffer_record *namesake(const struct buffer_record *of) {
    for (const struct buffer_record *record = table->buffers;
         record < table->buffers + table->buffer_count; record++)
        if (record->exists && record->owner == of->owner && strcmp(record->name, of->name) == 0)
            return record;
    return NULL;
}

static bool load(const struct saved_copy *copy, struct transfer *transfer,
                 struct failure *failure) {
    const struct buffer_record *record = &copy->record;
    uint64_t bytes = record_bytes(record);
    struct named_buffer buffer = {.copy_is_current = true};
    struct totals_record totals = {.exact = copy->exact};
    if (mapping_create(bytes, record_charge(record, 1, bytes), &buffer.contents, failure) &&
        (!copy->has_remainders ||
         remainders_create(record, copy->record_bits, &buffer.remainders, failure)) &&
        saved_copy_read(copy, &buffer, transfer, failure)) {
        totals_name_remainders(&totals, buffer.remainders.serial, copy->record_bits);
        if (named_add(record, &totals, &buffer, failure))
            return true;
    }
    mapping_destroy(&buffer.remainders);
    mapping_destroy(&buffer.contents);
    return false;
}

static void take_up(const struct saved_copy *copy, struct transfer *transfer) {
    const struct buffer_record *record = &copy->record, *kept = namesake(record);
    struct failure failure;
    if (kept && kept->identity == record->identity) { /* whose mappings may be written already */
        if (!saved_copy_mark_stale(record, &failure))
            log_message(LOG_ERR, "%s", failure.message);
    } else if (kept) {
        log_message(LOG_WARNING, "%s is kept but not loaded: a later buffer has its name",
                    copy->file);
    } else if (!load(copy, transfer, &failure)) {
        log_message(LOG_ERR, "%s is kept but not loaded: %s", copy->file, failure.message);
    } else if (record->interrupted) {
        log_message(LOG_WARNING,
                    "loaded the named buffer %s/%s, which may lack its last writes; it is marked "
                    "as interrupted",
                    record->owner_name, record->name);
    } else {
        log_message(LOG_INFO, "loaded the named buffer %s/%s", record->owner_name, record->name);
    }
}

bool saved_state_load(struct failure *failure) {
    if (!saved_folder_is_open())
        return true;
    size_t size, count;
    char *logs = saved_logs_take(&size);
    if (logs)
        applied_logs_unpack(logs, size);
    free(logs);
    struct saved_copy *copies = saved_copies_list(&count);
    __attribute__((cleanup(transfer_close))) struct transfer transfer = {0};
    bool opened = !count || transfer_open(&transfer, failure);
    for (size_t i = 0; opened && i < count; i++)
        take_up(&copies[i], &transfer);
    free(copies);
    return opened;
}

bool saved_state_save(void) {
    if (!saved_folder_is_open())
        return true;
    struct failure failure;
    __attribute__((cleanup(transfer_close))) struct transfer transfer;
    bool opened = transfer_open(&transfer, &failure), all = true;
    for (uint64_t i = 0; i < table->buffer_count; i++) {
        const struct buffer_record *record = &table->buffers[i];
        if (!record->exists || named_at(i)->copy_is_current)
            continue;
        if (opened && saved_copy_write(named_at(i), &transfer, &failure)) {
            log_message(LOG_INFO, "saved the named buffer %s/%s", record->owner_name, record->name);
        } else {
            log_message(LOG_ERR, "the named buffer %s/%s is not saved: %s", record->owner_name,
                        record->name, failure.message);
            all = false;
        }
    }
    size_t size;
    char *logs = applied_logs_pack(&size);
    if (size)
        saved_logs_write(logs, size);
    free(logs);
    return all;
}
