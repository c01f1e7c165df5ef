"""The drafter trainer behind `paceline-train`. Its modules are not a public interface."""
