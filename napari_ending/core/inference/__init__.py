"""Running a model: from pixels to candidates, and from candidates to classified nuclei."""
