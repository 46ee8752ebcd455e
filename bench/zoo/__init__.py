"""Well-known architectures with seeded weights, in the forms that exporters give them."""
