"""The functions that a query may call, by the names that PostgreSQL, Trino, Spark, DuckDB and SQLite give them."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ALLOWED = _names(
    # Aggregates and windows
    """any_value approx_count_distinct approx_distinct approx_percentile approx_quantile arbitrary arg_max arg_min
    argmax argmin array_agg avg bit_and bit_or bool_and bool_or collect_list collect_set corr count count_if count_star
    countif covar_pop covar_samp cume_dist dense_rank every first first_value geometric_mean group_concat grouping
    grouping_id histogram json_agg json_array_agg json_group_array json_object_agg jsonb_agg jsonb_object_agg kurtosis
    lag last last_value lead list listagg mad map_agg max max_by mean median min min_by mode nth_value ntile
    percent_rank percentile percentile_approx percentile_cont percentile_disc product quantile quantile_cont
    quantile_disc rank regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy
    row_number skewness std stddev stddev_pop stddev_samp string_agg sum total try_avg try_sum var_pop var_samp variance
    """
    # Conditions and conversions
    """all any bigint boolean case cast coalesce columns decimal decode double exists float greatest if ifnull iif int
    isnotnull isnull least nanvl nullif nullifzero num_nonnulls num_nulls nvl nvl2 pg_typeof row some string text
    to_number try try_cast try_to_number typeof zeroifnull
    """
    # Numbers
    """abs acos asin atan atan2 bround cbrt ceil ceiling cos cosh cot degrees div divide e exp factorial floor gcd
    infinity is_finite is_infinite is_nan isfinite isinf isnan lcm ln log log10 log1p log2 mod nan pi pmod pow power
    radians rand random round sign signum sin sinh sqrt tan tanh trunc truncate try_add try_divide try_mod try_multiply
    try_subtract width_bucket
    """
    # Text
    """ascii base64 btrim char char_length character_length chr codepoint concat concat_ws contains encode ends_with
    endswith format format_number format_string hash hex ilike initcap instr lcase left len length levenshtein
    levenshtein_distance like locate lower lpad ltrim md5 normalize octet_length overlay position prefix printf
    regexp_count regexp_extract regexp_extract_all regexp_full_match regexp_instr regexp_like regexp_match
    regexp_matches regexp_replace regexp_split regexp_split_to_array regexp_substr repeat replace reverse right rlike
    rpad rtrim sha1 sha2 sha256 similarity soundex split split_part starts_with startswith str_position str_split
    string_split string_to_array strip_accents strpos substr substring substring_index suffix to_hex to_utf8 translate
    trim ucase unaccent unicode upper xxhash64
    """
    # Dates and times
    """add_months age at_timezone convert_timezone current_date current_time current_timestamp current_timezone date
    date_add date_bin date_diff date_format date_parse date_part date_sub date_trunc dateadd datediff datepart datetime
    datetrunc day day_of_month day_of_week day_of_year dayname dayofmonth dayofweek dayofyear dow doy epoch epoch_ms
    extract format_datetime from_iso8601_date from_iso8601_timestamp from_unixtime from_utc_timestamp getdate hour
    isodow isoyear julianday justify_days justify_hours justify_interval last_day last_day_of_month localtime
    localtimestamp make_date make_dt_interval make_interval make_time make_timestamp make_timestamptz make_ym_interval
    millisecond minute month monthname months_between next_day now parse_datetime quarter second str_to_date strftime
    strptime time time_bucket timestamp timestamp_micros timestamp_millis timestamp_seconds timestampadd timestampdiff
    timezone to_char to_date to_days to_iso8601 to_milliseconds to_months to_timestamp to_timestamp_ntz to_unixtime
    to_utc_timestamp to_years today try_strptime try_to_date try_to_timestamp unix_date unix_micros unix_millis
    unix_seconds unix_timestamp unixepoch week week_of_year weekday weekofyear with_timezone year year_of_week yearweek
    yow
    """
    # Arrays, maps and JSON
    """aggregate all_match any_match array array_append array_cat array_contains array_distinct array_except
    array_intersect array_join array_length array_max array_min array_position array_remove array_size array_sort
    array_to_string array_union array_upper arrays_overlap cardinality element_at filter flatten from_json get
    get_json_object json json_array json_array_contains json_array_length json_build_array json_build_object
    json_extract json_extract_path json_extract_path_text json_extract_scalar json_extract_string json_format json_keys
    json_object json_parse json_query json_size json_type json_typeof json_value jsonb_array_length jsonb_build_array
    jsonb_build_object jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_path_exists jsonb_path_query_first
    jsonb_typeof list_contains list_distinct list_extract list_filter list_sort list_transform
    list_value map map_entries map_keys map_values named_struct parse_json reduce row_to_json sequence size slice
    sort_array struct struct_extract struct_pack to_json to_jsonb transform try_element_at zip_with
    """
)

ROW_SOURCES = _names(
    """explode explode_outer generate_series generate_subscripts inline json_array_elements json_array_elements_text
    json_each json_each_text json_object_keys json_tuple jsonb_array_elements jsonb_array_elements_text jsonb_each
    jsonb_each_text jsonb_object_keys jsonb_path_query posexplode range regexp_split_to_table stack string_to_table
    unnest"""
)
"""The only functions that may stand where a table does. They make rows of their arguments alone."""

# Refused even in the user's own queries: they run code or other SQL, hide a name, or reach settings, files or tables.
FORBIDDEN = (
    r"(try_)?reflect|java_method|identifier|table|query\w*|secret|try_secret|getenv|load_\w+|read_\w+|write_\w+"
    r"|\w+_to_xml\w*|dblink\w*|lo_\w+|pg_\w+|ts_stat|ts_rewrite|crosstab\d?|connectby|\w*_setting|set_config"
    r"|nextval|setval|json_(de)?serialize_\w+|json_execute\w+|http_\w+|ai_\w+|xml_?table"
)
