//! The rules and the planner, on clusters in memory. A test gives objects and a command line, and
//! reads the JSON report. That Kubernetes really behaves so is tested in tests/live and
//! tests/graphs.

mod builder;
mod harness;

mod admission;
mod api_services;
mod cloud;
mod consent;
mod control_plane;
mod controllers;
mod costs;
mod crds;
mod dumps;
mod formats;
mod gates;
mod ghosts;
mod graphs;
mod guesses;
mod layers;
mod leftovers;
mod links;
mod man_page;
mod namespaces;
mod order;
mod owners;
mod plans;
mod pods;
mod properties;
mod protection;
mod readability;
mod releases;
mod reports;
mod teardowns;
mod text_report;
mod uninstalls;
mod verdicts;
mod volumes;
mod warnings;
mod worlds;
