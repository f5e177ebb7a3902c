"""Routes for eval runs and their verdict."""

from abgate.admin.operation import Operations

operations = Operations()
