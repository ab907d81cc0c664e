"""The messages that running programs handle: examples, summaries and session options. See `notation.py`."""

ENUMS = {
    "DataClass": "0 DATA_CLASS_UNKNOWN, 1 DATA_CLASS_SCALAR, 2 DATA_CLASS_TENSOR, 3 DATA_CLASS_BLOB_SEQUENCE",
    "SessionLog.SessionStatus": "0 STATUS_UNSPECIFIED, 1 START, 2 STOP, 3 CHECKPOINT",
    "OptimizerOptions.Level": "0 L1, -1 L0",
    "OptimizerOptions.GlobalJitLevel": "0 DEFAULT, -1 OFF, 1 ON_1, 2 ON_2",
    "RewriterConfig.Toggle": "0 DEFAULT, 1 ON, 2 OFF, 3 AGGRESSIVE",
    "RewriterConfig.NumIterationsType": "0 DEFAULT_NUM_ITERS, 1 ONE, 2 TWO",
    "RewriterConfig.MemOptType": """
        0 DEFAULT_MEM_OPT, 1 NO_MEM_OPT, 2 MANUAL, 3 HEURISTICS, 4 SWAPPING_HEURISTICS, 5 RECOMPUTATION_HEURISTICS,
        6 SCHEDULING_HEURISTICS""",
    "RunOptions.TraceLevel": "0 NO_TRACE, 1 SOFTWARE_TRACE, 2 HARDWARE_TRACE, 3 FULL_TRACE",
}

MESSAGES = {
    # Examples
    "BytesList": "1 value bytes[]",
    "FloatList": "1 value float[]",
    "Int64List": "1 value int64[]",
    "Feature": "1 kind.bytes_list BytesList, 2 kind.float_list FloatList, 3 kind.int64_list Int64List",
    "Features": "1 feature string->Feature",
    "FeatureList": "1 feature Feature[]",
    "FeatureLists": "1 feature_list string->FeatureList",
    "Example": "1 features Features",
    "SequenceExample": "1 context Features, 2 feature_lists FeatureLists",
    # Summaries and event files
    "HistogramProto": """
        1 min double, 2 max double, 3 num double, 4 sum double, 5 sum_squares double, 6 bucket_limit double[],
        7 bucket double[]""",
    "SummaryMetadata": """
        1 plugin_data PluginData, 2 display_name string, 3 summary_description string, 4 data_class DataClass""",
    "SummaryMetadata.PluginData": "1 plugin_name string, 2 content bytes",
    "Summary": "1 value Value[]",
    "Summary.Image": "1 height int32, 2 width int32, 3 colorspace int32, 4 encoded_image_string bytes",
    "Summary.Audio": """
        1 sample_rate float, 2 num_channels int64, 3 length_frames int64, 4 encoded_audio_string bytes,
        5 content_type string""",
    "Summary.Value": """
        1 tag string, 2 value.simple_value float, 4 value.image Image, 5 value.histo HistogramProto,
        6 value.audio Audio, 8 value.tensor TensorProto, 7 node_name string, 9 metadata SummaryMetadata""",
    "SessionLog": "1 status SessionStatus, 2 checkpoint_path string, 3 msg string",
    "TaggedRunMetadata": "1 tag string, 2 run_metadata bytes",
    "Event": """
        1 wall_time double, 2 step int64, 3 what.file_version string, 4 what.graph_def bytes, 5 what.summary Summary,
        7 what.session_log SessionLog, 8 what.tagged_run_metadata TaggedRunMetadata, 9 what.meta_graph_def bytes""",
    # Options of a session and of a run
    "OptimizerOptions": """
        1 do_common_subexpression_elimination bool, 2 do_constant_folding bool, 3 opt_level Level,
        4 do_function_inlining bool, 5 global_jit_level GlobalJitLevel, 6 max_folded_constant_in_bytes int64,
        7 cpu_global_jit bool""",
    "RewriterConfig": """
        1 layout_optimizer Toggle, 2 disable_model_pruning bool, 3 constant_folding Toggle,
        4 memory_optimization MemOptType, 7 arithmetic_optimization Toggle, 8 dependency_optimization Toggle,
        9 loop_optimization Toggle, 10 function_optimization Toggle, 11 debug_stripper Toggle,
        12 meta_optimizer_iterations NumIterationsType, 13 shape_optimization Toggle, 14 remapping Toggle,
        15 scoped_allocator_optimization Toggle, 17 min_graph_nodes int32, 18 pin_to_host_optimization Toggle,
        19 disable_meta_optimizer bool, 20 meta_optimizer_timeout_ms int64, 22 implementation_selector Toggle,
        23 auto_mixed_precision Toggle, 24 common_subgraph_elimination Toggle, 100 optimizers string[]""",
    "GraphOptions": """
        2 enable_recv_scheduling bool, 3 optimizer_options OptimizerOptions, 4 build_cost_model int64,
        5 infer_shapes bool, 6 place_pruned_graph bool, 7 enable_bfloat16_sendrecv bool, 8 timeline_step int32,
        9 build_cost_model_after int64, 10 rewrite_options RewriterConfig""",
    "GPUOptions": """
        1 per_process_gpu_memory_fraction double, 2 allocator_type string, 3 deferred_deletion_bytes int64,
        4 allow_growth bool, 5 visible_device_list string, 6 polling_active_delay_usecs int32,
        7 polling_inactive_delay_msecs int32, 8 force_gpu_compatible bool""",
    "ThreadPoolOptionProto": "1 num_threads int32, 2 global_name string",
    "ConfigProto": """
        1 device_count string->int32, 2 intra_op_parallelism_threads int32, 3 placement_period int32,
        4 device_filters string[], 5 inter_op_parallelism_threads int32, 6 gpu_options GPUOptions,
        7 allow_soft_placement bool, 8 log_device_placement bool, 9 use_per_session_threads bool,
        10 graph_options GraphOptions, 11 operation_timeout_in_ms int64,
        12 session_inter_op_thread_pool ThreadPoolOptionProto[], 15 isolate_session_state bool""",
    "RunOptions": """
        1 trace_level TraceLevel, 2 timeout_in_ms int64, 3 inter_op_thread_pool int32,
        5 output_partition_graphs bool, 7 report_tensor_allocations_upon_oom bool""",
    "NodeExecStats": """
        1 node_name string, 2 all_start_micros int64, 3 op_start_rel_micros int64, 4 op_end_rel_micros int64,
        5 all_end_rel_micros int64, 8 timeline_label string""",
    "DeviceStepStats": "1 device string, 2 node_stats NodeExecStats[]",
    "StepStats": "1 dev_stats DeviceStepStats[]",
    "RunMetadata": "1 step_stats StepStats, 3 partition_graphs GraphDef[]",
}
