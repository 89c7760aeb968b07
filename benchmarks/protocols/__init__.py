"""The class-incremental protocols of InSeg's paper."""
