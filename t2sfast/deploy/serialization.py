"""The files of an ONNX export directory. docs/onnx.md specifies the format."""

from t2sfast.models.table.config import CONFIG_FILE as TABLE_CONFIG_FILE
from t2sfast.models.table.config import STATISTICS_FILE
from t2sfast.utils.model_directory import DirectoryFormat

# Format 2 adds these files to a generator that has a caption encoder, and sets HAS_PARSER_KEY in its config.json.
PARSER_FILE, PARSER_VOCABULARY_FILE, TEXTURE_FILE = "parser.onnx", "parser-words.txt", "texture.onnx"
HAS_PARSER_KEY = "has_parser"
# It also adds this graph and the statistics to a generator that was fitted to a table, and sets HAS_TABLE_KEY.
TABLE_FILE, HAS_TABLE_KEY = "table.onnx", "has_table"

MODEL_FILE, FLOW_FILE, VOCABULARY_FILE, SCALER_FILE = "model.onnx", "flow.onnx", "words.txt", "profile.npz"
GENERATOR_KIND, FORECASTER_KIND = "onnx-generator", "onnx-forecaster"
PRETRAINED_FORECASTER_KIND = "onnx-pretrained-forecaster"
EXPORT_HASH_KEY = "stamp"  # in config.json; each graph of the export has the same hash as its description

ONNX_FORMAT = DirectoryFormat(
    name="ONNX export",
    kinds=(GENERATOR_KIND, FORECASTER_KIND, PRETRAINED_FORECASTER_KIND),
    version=2,
    files={MODEL_FILE, FLOW_FILE, VOCABULARY_FILE, SCALER_FILE, PARSER_FILE, PARSER_VOCABULARY_FILE, TEXTURE_FILE}
    | {TABLE_FILE, TABLE_CONFIG_FILE, STATISTICS_FILE},
)
