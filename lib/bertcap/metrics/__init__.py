"""Caption metrics, equal to the COCO scorer's."""
