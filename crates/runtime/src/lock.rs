//! Locks the mutexes that the drivers share between threads.

use std::sync::{Mutex, MutexGuard};

/// Locks a mutex that no thread can panic while holding.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
