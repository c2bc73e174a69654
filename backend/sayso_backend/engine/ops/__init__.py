"""Operations that are built from several nodes."""
