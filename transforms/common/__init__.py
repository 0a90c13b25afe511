"""What every stage uses: the record, errors and limits. Nothing here imports a stage."""
