/* The kinds of value that options take. Each parser fills a field of struct options, and returns
 * NULL or what is wrong with the text. */
#pragma once

typedef const char *value_parser(const char *text, void *field);

value_parser parse_flag, parse_text, parse_word_list, parse_whole_number, parse_tolerance,
    parse_seconds, parse_shape, parse_type, parse_round, parse_overflow, parse_scale,
    parse_delimiter, parse_thousands, parse_range_axis, parse_edges_axis;

/* For each scale_kind. */
extern const char *const SCALE_NAMES[];
