"""The parts of the page. Each lays out charts and controls, and follows the store."""
