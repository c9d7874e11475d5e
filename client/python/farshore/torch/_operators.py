"""Which operators go to the worker whole, and how the client learns their results' layouts.

By default that is from PyTorch's own meta kernel. The worker checks each such promise, so a
gap in these tables shows as a copy or as an error, and never as a wrong value.
"""

import re
from collections.abc import Iterable

from farshore.torch import _layouts

# These have no kernel of their own, but choose one by the device.
_WHOLE = (
    "aten::_fused_sdp_choice",
    "aten::convolution",
    "aten::convolution_backward",
    "aten::copy_",
    "aten::scaled_dot_product_attention",
)

# Their layouts depend on the library that runs them.
_ASKED = re.compile(
    r"aten::(_?linalg_(?!vector_norm|cross|_powsum)|_fft_|_embedding_bag|_cudnn_|mkldnn_|_ctc_loss"
    r"|cholesky|geqrf|ormqr|lu_unpack|triangular_solve|_cdist|_pdist|_native_multi_head_attention"
    r"|_transformer_encoder_layer_fwd|_weight_norm_interface|batch_norm_|_batch_norm_with_update"
    r"|_native_batch_norm_legit\.|multilabel_margin_loss_forward|max_unpool|log_sigmoid_forward\.)"
)

# Products, convolutions and losses, whose meta kernels take mixed dtypes.
_ONE_DTYPE = re.compile(
    r"aten::(mm|bmm|addmm|addbmm|baddbmm|addmv|dot|vdot|_addmm_activation|convolution"
    r"|nll_loss(2d)?_forward|binary_cross_entropy)(\.out)?$"
)


def policies(kernels: Iterable[str], cuda: bool) -> tuple[list[str], ...]:
    """Takes the operators that a worker has kernels for. Returns the lists of `add_session`."""
    names = sorted({*kernels, *_WHOLE})
    rules = _layouts.register(cuda)
    return (
        names,
        [name for name in names if _ASKED.match(name)],
        [name for name in names if name in rules],
        [name for name in names if _ONE_DTYPE.match(name)],
    )
