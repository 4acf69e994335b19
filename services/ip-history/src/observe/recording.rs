//! The recorder and its clock, as the watches share them.

use std::time::{Duration, Instant};

use cadastre_controller::{Cache, Heard, Key, Object};
use cadastre_history::Recorder;
use cadastre_ledger::{Clock, Step, Time};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::object::{Kind, sighting};

const TICK: Duration = Duration::from_millis(100);
/// A tick that comes this late shows that the watches, which share its task, were held up too.
const STALL: Duration = Duration::from_millis(500);

pub struct Recording {
    state: Mutex<(Recorder, Clock)>,
    began: Instant,
}

impl Recording {
    pub fn new(recorder: Recorder) -> Self {
        Self {
            state: Mutex::new((recorder, Clock::new(Time::now(), Duration::ZERO))),
            began: Instant::now(),
        }
    }

    /// Calls `work` with the recorder and the time.
    pub fn with<T>(&self, work: impl FnOnce(&mut Recorder, Time) -> T) -> T {
        let (recorder, clock) = &mut *self.state.lock();
        work(recorder, clock.now(Time::now(), self.began.elapsed()))
    }

    /// Vouches for the time as it passes, until the wall clock has stepped for good.
    pub async fn keep_time(&self, is_cut_off: impl Fn() -> bool) -> Step {
        let mut last = Instant::now();
        loop {
            sleep(TICK).await;
            let is_held_up =
                std::mem::replace(&mut last, Instant::now()).elapsed() > STALL || is_cut_off();
            if let Some(step) = self.state.lock().1.tick(Time::now(), self.began.elapsed()) {
                return step;
            }
            self.with(|recorder, now| recorder.tick(now, is_held_up));
        }
    }
}

impl<T: Kind> Cache<T> for Recording {
    fn hear(&self, heard: Heard<T>) {
        self.with(|recorder, now| match heard {
            Heard::Listing => recorder.listing(T::FEED, now),
            Heard::Page(page) => {
                page.iter().for_each(|it| recorder.see(T::FEED, sighting(it), now))
            }
            Heard::Listed => recorder.listed(T::FEED, now),
            Heard::Connected(connected) => recorder.set_connected(T::FEED, connected, now),
            Heard::Put(object) => recorder.see(T::FEED, sighting(&object), now),
            Heard::Deleted(object) => recorder.gone(T::FEED, sighting(&object), None, now),
            Heard::Broke(since) => {
                recorder.doubt(T::FEED, now - since.map_or(Duration::ZERO, |it| it.elapsed()));
                recorder.broke(T::FEED);
            }
        });
    }

    fn keys(&self) -> Vec<Key> {
        self.with(|recorder, _| {
            recorder.holders(T::FEED).map(|it| Key::new(&*it.namespace, &*it.name)).collect()
        })
    }

    fn agrees(&self, listed: &Object<T>) -> bool {
        self.with(|recorder, _| recorder.agrees(T::FEED, &sighting(listed)))
    }
}
