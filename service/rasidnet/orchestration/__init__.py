"""Operations on whole jobs that span the layers below: planning, storing, training and waiting."""
