"""`trapnet wings`."""

import click

from trapnet.cli import wing_models, wing_photos, wing_records

wings = click.Group(
    "wings",
    [
        *(wing_photos.prepare, wing_photos.identify),
        *(wing_models.train, wing_models.finetune, wing_models.import_weights, wing_models.evaluate),
        *(wing_records.upload, wing_records.reidentify, wing_records.list_wings),
        *(wing_records.review, wing_records.export_reviews),
    ],
    help="Identify insects from photos of their wings.",
)
