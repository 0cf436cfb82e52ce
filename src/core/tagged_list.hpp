#pragma once

#include <boost/intrusive/list.hpp>

namespace rdmasio::detail {

/// The base class that lets an object be in a `tagged_list<Item>`. The object leaves the list when
/// it is destroyed.
template <class Item>
using tagged_hook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Item>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Item, class Tag = Item>
using tagged_list = boost::intrusive::list<Item, boost::intrusive::base_hook<tagged_hook<Tag>>,
                                           boost::intrusive::constant_time_size<false>>;

}  // namespace rdmasio::detail
