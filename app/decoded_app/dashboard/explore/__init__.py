"""The Explore page: six linked views of the stars."""
