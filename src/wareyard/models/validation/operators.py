"""The operators, element types and words that a model may use.

No operator here loops, branches, draws random numbers or handles text, and none lets a tensor's values
decide a shape. So the cost of a graph is known before it runs.
"""

from onnx import TensorProto

ML = "ai.onnx.ml"
VERSIONS = {"": range(11, 23), ML: range(1, 6)}

_STANDARD = """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Celu Clip Concat Conv Cos
    Div Elu Equal Erf Exp Flatten Floor Gather GatherElements Gelu Gemm GlobalAveragePool
    GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Identity InstanceNormalization IsNaN
    LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization MatMul Max MaxPool Mean Min
    Mish Mul Neg Not Or Pad Pow PRelu Reciprocal ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean
    ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Round Selu Sigmoid Sign Sin Slice Softmax
    Softplus Softsign Split Sqrt Squeeze Sub Sum Tanh TopK Transpose Unsqueeze Where
"""
_CLASSICAL = """
    ArrayFeatureExtractor Binarizer LinearClassifier LinearRegressor Normalizer OneHotEncoder Scaler
    SVMClassifier SVMRegressor TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor
"""
DOMAINS = dict.fromkeys(_STANDARD.split(), "") | dict.fromkeys(_CLASSICAL.split(), ML)

ELEMENT_TYPES = {
    TensorProto.BOOL,
    TensorProto.DOUBLE,
    TensorProto.FLOAT,
    TensorProto.FLOAT16,
    TensorProto.INT8,
    TensorProto.INT32,
    TensorProto.INT64,
    TensorProto.UINT8,
}

# The values that the standard defines for these operators' text attributes.
_WORDS = b"""
    NOTSET SAME_UPPER SAME_LOWER VALID constant reflect edge none tanh
    NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT MAX L1 L2 LINEAR POLY RBF SIGMOID AVERAGE SUM MIN
    BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ LEAF
"""
WORDS = frozenset(_WORDS.split())
WORDED_ATTRIBUTES = frozenset(
    "aggregate_function approximate auto_pad kernel_type mode nodes_modes norm post_transform".split()  # noqa: SIM905
)
