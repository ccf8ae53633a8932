"""The built-in methods. Each module has a `METHOD`, and is imported only when it is used."""

BUILT_IN = {
    "rasid": "rasidnet.engine.methods.rasid",
    "correlation": "rasidnet.engine.methods.correlation",
    "mlp": "rasidnet.engine.methods.mlp",
    "hybrid": "rasidnet.engine.methods.hybrid",
}
