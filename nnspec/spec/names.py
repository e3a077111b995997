"""Which names a spec may give."""

import keyword

from nnspec.diagnostics import Refusal, Span

# Attributes of `torch.fx.GraphModule`, and the globals of the code that it generates.
RESERVED = frozenset(
    """T_destination add_module add_submodule apply bfloat16 buffers call_super_init children code compile
    cpu cuda delete_all_unused_submodules delete_submodule double dump_patches eval extra_repr float
    forward get_buffer get_extra_state get_parameter get_submodule graph half ipu load_state_dict meta
    modules mtia named_buffers named_children named_modules named_parameters parameters print_readable
    recompile register_backward_hook register_buffer register_forward_hook register_forward_pre_hook
    register_full_backward_hook register_full_backward_pre_hook register_load_state_dict_post_hook
    register_load_state_dict_pre_hook register_module register_parameter register_state_dict_post_hook
    register_state_dict_pre_hook requires_grad_ set_extra_state set_submodule shape_env share_memory state_dict to
    to_empty to_folder train training type xpu zero_grad self torch input""".split()  # noqa: SIM905
)


def require_identifier(name: str, at: Span) -> None:
    if not (name.isascii() and name.isidentifier()) or name.startswith("_") or len(name) > 100:
        help = "start with a letter, and use up to 100 ASCII letters, digits and `_`"
        raise Refusal("invalid-name", f"`{name[:40]}` cannot be a name", at=at, help=help)


def require_module_name(name: str, at: Span) -> None:
    """torch.fx pastes these names into source code, and sets them as attributes."""
    require_identifier(name, at)
    if name in RESERVED or keyword.iskeyword(name):
        raise Refusal(
            "invalid-name", f"`{name}` is reserved", at=at, help=f"choose another, such as `{name}_1`"
        )
