"""`tf.contrib.predictor`: a SavedModel as a function from one dictionary of arrays to another."""

from collections.abc import Mapping
from typing import Any

from tflower.compiler.frontend.graph import Graph
from tflower.v1 import saved_model
from tflower.v1.sessions.session import Session

__all__ = ["from_saved_model"]


class SavedModelPredictor:
    def __init__(
        self,
        export_dir: Any,
        signature_def_key: str | None = None,
        signature_def: Any = None,
        tags: str | None = None,
        graph: Graph | None = None,
        config: Any = None,
    ) -> None:
        self.graph = graph or Graph()
        self.session = Session(graph=self.graph, config=config)
        stored = saved_model.load(self.session, (tags or saved_model.SERVING).split(","), export_dir).signature_def
        key = signature_def_key or saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
        if signature_def is None and key not in stored:
            raise ValueError(f"The model has no signature '{key}', but {sorted(stored)}")
        signature = signature_def or stored[key]
        self.feed_tensors, self.fetch_tensors = (
            {name: saved_model.get_tensor_from_tensor_info(info, self.graph) for name, info in side.items()}
            for side in (signature.inputs, signature.outputs)
        )

    def __call__(self, input_dict: Mapping[str, Any]) -> Any:
        if unknown := input_dict.keys() - self.feed_tensors.keys():
            raise ValueError(f"The model takes {sorted(self.feed_tensors)}, and not {sorted(unknown)}")
        return self.session.run(self.fetch_tensors, {self.feed_tensors[name]: x for name, x in input_dict.items()})


from_saved_model = SavedModelPredictor
