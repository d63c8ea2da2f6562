mod durability;
mod files;
mod policies;
mod support;
