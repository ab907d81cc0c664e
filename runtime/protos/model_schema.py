"""The messages of graphs, models and checkpoints, in the notation of `notation.py`.

Fields that tflower has no use for are left out: the binary form carries them along and the text form skips them.
"""

_DATA_TYPES = """
    1 FLOAT, 2 DOUBLE, 3 INT32, 4 UINT8, 5 INT16, 6 INT8, 7 STRING, 8 COMPLEX64, 9 INT64, 10 BOOL, 11 QINT8,
    12 QUINT8, 13 QINT32, 14 BFLOAT16, 15 QINT16, 16 QUINT16, 17 UINT16, 18 COMPLEX128, 19 HALF, 20 RESOURCE,
    21 VARIANT, 22 UINT32, 23 UINT64, 24 FLOAT8_E5M2, 25 FLOAT8_E4M3FN, 26 FLOAT8_E4M3FNUZ, 27 FLOAT8_E4M3B11FNUZ,
    28 FLOAT8_E5M2FNUZ, 29 INT4, 30 UINT4, 31 INT2, 32 UINT2, 33 FLOAT4_E2M1FN"""

ENUMS = {
    "DataType": "0 DT_INVALID"
    + "".join(
        f", {number} DT_{name}, {int(number) + 100} DT_{name}_REF"
        for number, name in map(str.split, _DATA_TYPES.split(","))
    ),
    "SaverDef.CheckpointFormatVersion": "0 LEGACY, 1 V1, 2 V2",
    "BundleHeaderProto.Endianness": "0 LITTLE, 1 BIG",
}

MESSAGES = {
    # Tensors and attributes
    "TensorShapeProto": "2 dim Dim[], 3 unknown_rank bool",
    "TensorShapeProto.Dim": "1 size int64, 2 name string",
    "TensorProto": """
        1 dtype DataType, 2 tensor_shape TensorShapeProto, 3 version_number int32, 4 tensor_content bytes,
        5 float_val float[], 6 double_val double[], 7 int_val int32[], 8 string_val bytes[], 9 scomplex_val float[],
        10 int64_val int64[], 11 bool_val bool[], 12 dcomplex_val double[], 13 half_val int32[],
        15 variant_val VariantTensorDataProto[], 16 uint32_val uint32[], 17 uint64_val uint64[]""",
    "VariantTensorDataProto": "1 type_name string, 2 metadata bytes, 3 tensors TensorProto[]",
    "AttrValue": """
        1 value.list ListValue, 2 value.s bytes, 3 value.i int64, 4 value.f float, 5 value.b bool,
        6 value.type DataType, 7 value.shape TensorShapeProto, 8 value.tensor TensorProto,
        9 value.placeholder string, 10 value.func NameAttrList""",
    "AttrValue.ListValue": """
        2 s bytes[], 3 i int64[], 4 f float[], 5 b bool[], 6 type DataType[], 7 shape TensorShapeProto[],
        8 tensor TensorProto[], 9 func NameAttrList[]""",
    "NameAttrList": "1 name string, 2 attr string->AttrValue",
    # Graphs and functions
    "NodeDef": "1 name string, 2 op string, 3 input string[], 4 device string, 5 attr string->AttrValue",
    "VersionDef": "1 producer int32, 2 min_consumer int32, 3 bad_consumers int32[]",
    "GraphDef": "1 node NodeDef[], 2 library FunctionDefLibrary, 3 version int32, 4 versions VersionDef",
    "OpList": "1 op OpDef[]",
    "OpDef": """
        1 name string, 2 input_arg ArgDef[], 3 output_arg ArgDef[], 4 attr AttrDef[], 5 summary string,
        6 description string, 16 is_aggregate bool, 17 is_stateful bool, 18 is_commutative bool,
        19 allows_uninitialized_input bool, 20 control_output string[]""",
    "OpDef.ArgDef": """
        1 name string, 2 description string, 3 type DataType, 4 type_attr string, 5 number_attr string,
        6 type_list_attr string, 7 handle_data DtypeAndShape[], 16 is_ref bool""",
    "OpDef.AttrDef": """
        1 name string, 2 type string, 3 default_value AttrValue, 4 description string, 5 has_minimum bool,
        6 minimum int64, 7 allowed_values AttrValue""",
    "DtypeAndShape": "1 dtype DataType, 2 shape TensorShapeProto",
    "FunctionDef": """
        1 signature OpDef, 3 node_def NodeDef[], 4 ret string->string, 5 attr string->AttrValue,
        6 control_ret string->string, 7 arg_attr uint32->ArgAttrs, 8 resource_arg_unique_id uint32->uint32""",
    "FunctionDef.ArgAttrs": "1 attr string->AttrValue",
    "GradientDef": "1 function_name string, 2 gradient_func string",
    "RegisteredGradient": "1 gradient_func string, 2 registered_op_type string",
    "FunctionDefLibrary": """
        1 function FunctionDef[], 2 gradient GradientDef[], 3 registered_gradients RegisteredGradient[]""",
    # MetaGraphs and SavedModels
    "SavedModel": "1 saved_model_schema_version int64, 2 meta_graphs MetaGraphDef[]",
    "MetaGraphDef": """
        1 meta_info_def MetaInfoDef, 2 graph_def GraphDef, 3 saver_def SaverDef,
        4 collection_def string->CollectionDef, 5 signature_def string->SignatureDef,
        6 asset_file_def AssetFileDef[], 7 object_graph_def SavedObjectGraph""",
    "MetaGraphDef.MetaInfoDef": """
        1 meta_graph_version string, 2 stripped_op_list OpList, 4 tags string[], 5 tensorflow_version string,
        6 tensorflow_git_version string, 7 stripped_default_attrs bool, 8 function_aliases string->string""",
    "SavedObjectGraph": "1 nodes SavedObject[], 2 concrete_functions string->SavedConcreteFunction",
    "SavedObject": "7 variable SavedVariable",
    "SavedVariable": "3 trainable bool",
    "SavedConcreteFunction": "2 bound_inputs int32[]",
    "CollectionDef": """
        1 kind.node_list NodeList, 2 kind.bytes_list BytesList, 3 kind.int64_list Int64List,
        4 kind.float_list FloatList, 5 kind.any_list AnyList""",
    "CollectionDef.NodeList": "1 value string[]",
    "CollectionDef.BytesList": "1 value bytes[]",
    "CollectionDef.Int64List": "1 value int64[]",
    "CollectionDef.FloatList": "1 value float[]",
    "CollectionDef.AnyList": "1 value google.protobuf.Any[]",
    "SignatureDef": """
        1 inputs string->TensorInfo, 2 outputs string->TensorInfo, 3 method_name string,
        4 defaults string->TensorProto""",
    "TensorInfo": """
        1 encoding.name string, 4 encoding.coo_sparse CooSparse, 5 encoding.composite_tensor CompositeTensor,
        2 dtype DataType, 3 tensor_shape TensorShapeProto""",
    "TensorInfo.CooSparse": """
        1 values_tensor_name string, 2 indices_tensor_name string, 3 dense_shape_tensor_name string""",
    "TensorInfo.CompositeTensor": "2 components TensorInfo[]",
    "AssetFileDef": "1 tensor_info TensorInfo, 2 filename string",
    "VariableDef": """
        1 variable_name string, 2 initializer_name string, 3 snapshot_name string,
        4 save_slice_info_def SaveSliceInfoDef, 5 is_resource bool, 6 initial_value_name string, 7 trainable bool""",
    "SaveSliceInfoDef": "1 full_name string, 2 full_shape int64[], 3 var_offset int64[], 4 var_shape int64[]",
    "QueueRunnerDef": """
        1 queue_name string, 2 enqueue_op_name string[], 3 close_op_name string, 4 cancel_op_name string,
        5 queue_closed_exception_types int32[]""",
    "SaverDef": """
        1 filename_tensor_name string, 2 save_tensor_name string, 3 restore_op_name string, 4 max_to_keep int32,
        5 sharded bool, 6 keep_checkpoint_every_n_hours float, 7 version CheckpointFormatVersion""",
    # Checkpoints
    "CheckpointState": """
        1 model_checkpoint_path string, 2 all_model_checkpoint_paths string[],
        3 all_model_checkpoint_timestamps double[], 4 last_preserved_timestamp double""",
    "TensorSliceProto": "1 extent Extent[]",
    "TensorSliceProto.Extent": "1 start int64, 2 has_length_hack.length int64",
    "BundleHeaderProto": "1 num_shards int32, 2 endianness Endianness, 3 version VersionDef",
    "BundleEntryProto": """
        1 dtype DataType, 2 shape TensorShapeProto, 3 shard_id int32, 4 offset int64, 5 size int64,
        6 crc32c fixed32, 7 slices TensorSliceProto[]""",
    "SavedTensorSlices": "1 meta SavedTensorSliceMeta, 2 data SavedSlice",
    "SavedTensorSliceMeta": "1 tensor SavedSliceMeta[], 2 versions VersionDef",
    "SavedSliceMeta": "1 name string, 2 shape TensorShapeProto, 3 type DataType, 4 slice TensorSliceProto[]",
    "SavedSlice": "1 name string, 2 slice TensorSliceProto, 3 data TensorProto",
    "TrackableObjectGraph": "1 nodes TrackableObject[]",
    "TrackableObjectGraph.TrackableObject": """
        1 children ObjectReference[], 2 attributes SerializedTensor[], 3 slot_variables SlotVariableReference[]""",
    "TrackableObjectGraph.TrackableObject.ObjectReference": "1 node_id int32, 2 local_name string",
    "TrackableObjectGraph.TrackableObject.SerializedTensor": """
        1 name string, 2 full_name string, 3 checkpoint_key string""",
    "TrackableObjectGraph.TrackableObject.SlotVariableReference": """
        1 original_variable_node_id int32, 2 slot_name string, 3 slot_variable_node_id int32""",
}
