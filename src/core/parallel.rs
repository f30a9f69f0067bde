//! Divides work among Bevy's compute threads.

use bevy::tasks::ComputeTaskPool;

/// Maps `items` in parallel, in order. Waking a thread takes time, so work is split into batches of `least` or more.
pub(crate) fn map<T: Send, R: Send + 'static>(
    items: Vec<T>,
    least: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let Some(pool) = ComputeTaskPool::try_get().filter(|_| items.len() >= 2 * least) else {
        return items.into_iter().map(work).collect();
    };
    // The calling thread works too. With more batches than threads, a thread that wakes late takes fewer of them.
    let size = items.len().div_ceil(4 * (pool.thread_num() + 1)).max(least);
    let (mut items, work) = (items.into_iter(), &work);
    let batches = pool.scope(|scope| {
        while items.len() > 0 {
            let batch: Vec<_> = items.by_ref().take(size).collect();
            scope.spawn(async move { Vec::from_iter(batch.into_iter().map(work)) });
        }
    });
    batches.into_iter().flatten().collect()
}
